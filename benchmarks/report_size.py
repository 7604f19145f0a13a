"""The size of report.html at 20,000 cells, and how long it takes to open and to filter.

python benchmarks/report_size.py      # needs playwright, and chromium on PATH
"""

import runpy
import shutil
import statistics
import tempfile
import time
from pathlib import Path

from opconform.reports.html.page import render_html
from playwright.sync_api import Browser, sync_playwright

SAMPLES = runpy.run_path(str(Path(__file__).parents[1] / "tests" / "support" / "report_samples.py"))
SHAPES = [(36, 40), (180, 8), (720, 2)]
"""Ops and backends."""
STEPS = [
    *(("q", text) for text in ("o", "op", "op1", "op12", "")),
    *(("show", choice) for choice in ("problems", "differences", "")),
    *(("dtype", name) for name in ("float32", "")),
    ("backend", "backend1"),
    ("backend", "backend1"),
]
# A timer set inside an animation frame fires once that frame has been laid out and painted.
TIME_FILTER = """async ([name, value]) => {
    const painted = () => new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
    await painted();
    const box = document.querySelector(`.filters [type=checkbox][value="${value}"]`);
    const control = box ?? document.querySelector(`.filters [name=${name}]`), started = performance.now();
    if (box) box.checked = !box.checked;
    else control.value = value;
    control.dispatchEvent(new Event("input", { bubbles: true }));
    await painted();
    return performance.now() - started;
}"""


def measure(browser: Browser, ops: int, backends: int, file: Path) -> str:
    results = SAMPLES["large"](ops, backends)
    started = time.perf_counter()
    text = render_html(results)
    rendering = time.perf_counter() - started
    file.write_text(text, encoding="utf-8")
    failures = sum(len(cell.failures) for cell in results.cells)
    embedded = len(SAMPLES["unpacked"](text, "scripts")["scripts"])

    page = browser.new_page(viewport={"width": 1440, "height": 900})
    started = time.perf_counter()
    page.goto(file.as_uri())
    page.wait_for_selector("#matrix .mark")
    opening = time.perf_counter() - started
    page.locator("#to-matrix").click()
    filtering = [page.evaluate(TIME_FILTER, step) for step in STEPS * 3]
    started = time.perf_counter()
    page.locator("#matrix .slight").first.dispatch_event("click")
    page.wait_for_selector("#detail .failure")
    first_cell = time.perf_counter() - started
    page.close()
    return (
        f"{ops} ops x {backends} backends, {len(results.cells):,} cells: {file.stat().st_size / 1e6:.2f} MB, "
        f"{embedded:,} of {failures:,} reproducers; written in {rendering:.1f} s, opens in {opening:.2f} s, "
        f"first cell {first_cell:.2f} s; filter median {statistics.median(filtering):.0f} ms, "
        f"slowest {max(filtering):.0f} ms"
    )


if __name__ == "__main__":
    with sync_playwright() as playwright, tempfile.TemporaryDirectory() as folder:
        chromium = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        print(f"Chromium {chromium.version}")
        for shape in SHAPES:
            print(measure(chromium, *shape, Path(folder) / "report.html"))
