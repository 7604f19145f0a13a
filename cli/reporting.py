"""The commands that make reports of results."""

from pathlib import Path

import click

from ..conformance.results.model import read_results
from . import options
from .finishing import finish


@click.command()
@click.argument("files", metavar="RESULTS.json...", nargs=-1, required=True, type=click.Path(path_type=Path))
@click.option("--against", metavar="FILE", type=click.Path(path_type=Path), help="Earlier results, or a baseline.")
@options.out
def report(files: tuple[Path, ...], against: Path | None, out: Path) -> int:
    """Merge results and write every report."""
    from ..conformance.results.merge import compare_with, merge
    from ..reports.output import RESULTS, check_output_folder

    inputs = [file / RESULTS if file.is_dir() else file for file in files]
    earlier = against / RESULTS if against and against.is_dir() else against
    check_output_folder(out, kept=[earlier] if earlier else [])
    results = merge(list(map(read_results, inputs)))
    if earlier:
        compare_with(results, earlier)
    return finish(results, out, [], inputs=inputs)


COMMANDS = (report,)
