"""Takes the README's picture of a report.

opconform scoreboard && python benchmarks/report_screenshot.py      # needs playwright, and chromium on PATH
"""

import argparse
import shutil
import sys
from pathlib import Path

from playwright.sync_api import sync_playwright


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("report", nargs="?", type=Path, default=Path("opconform-out/report.html"))
    parser.add_argument("--to", type=Path, default=Path(__file__).parents[1] / "docs/report.png")
    parser.add_argument("--link", default="", help="what follows the # of a link, such as show=problems")
    parser.add_argument("--width", type=int, default=1440)
    parser.add_argument("--height", type=int, default=1100)
    asked = parser.parse_args()
    report = asked.report / "report.html" if asked.report.is_dir() else asked.report
    if not report.is_file():
        sys.exit(f"There is no {report}; `opconform scoreboard` makes one.")
    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = chromium.new_page(viewport={"width": asked.width, "height": asked.height}, color_scheme="light")
        page.goto(f"{report.resolve().as_uri()}#{asked.link}")
        page.wait_for_selector("#matrix .mark", state="attached")
        page.screenshot(path=asked.to)
    print(f"{asked.to}: {asked.to.stat().st_size / 1000:.0f} kB")


if __name__ == "__main__":
    main()
