"""The history that one `opconform report` draws: the folders that it reads, and the results that it adds."""

import os
from pathlib import Path

from ...conformance.results.merge import only_run
from ...conformance.results.model import Results, read_results
from ...spec.errors import UsageError
from ..output import RESULTS, Section
from ..paths import PathShortener
from ..wording import some
from .folder import Found, add_record, read_folder
from .points import newest, points_of
from .records import HistoryEntry, check_record, records_of
from .section import render_history, summary
from .timeline import series_of

_DAMAGED_NAMED = 5


class History:
    def __init__(self) -> None:
        self.notes: list[str] = []
        """For the terminal."""
        self._found: list[Found] = []
        self._left_out: list[str] = []
        self._current: list[HistoryEntry] = []

    def read(self, folder: Path) -> None:
        """An old file that is damaged must not cost today's report, so it is left out and named."""
        contents = read_folder(folder)
        self._found += contents.found
        self._left_out += [words.replace(f"{folder}{os.sep}", "") for words in contents.damaged]
        self.notes += contents.notes
        self.notes += [f"Left out of the history: {words}" for words in contents.damaged[:_DAMAGED_NAMED]]
        if more := contents.damaged[_DAMAGED_NAMED:]:
            self.notes.append(f"Left out of the history: {len(more):,} more that cannot be read.")

    def read_newest(self, folder: Path) -> list[tuple[Path, Results]]:
        """Reads a folder that stands for its newest results. A damaged file could be those, so it is an error."""
        contents = read_folder(folder)
        if contents.damaged:
            advice = f"mend or remove it, or name the newest results and add --history {folder}"
            raise UsageError(f"{contents.damaged[0]}; {advice}")
        chosen = [(each.results, each.number) for each in newest(points_of(contents.found)) if each.results]
        if not chosen and contents.found:
            raise UsageError(f"{folder} has only a record of its newest run; name results, and add --history {folder}")
        if not chosen:
            raise UsageError(" ".join([f"there are no results in {folder}.", *contents.notes]).removesuffix("."))
        whole = {file: read_results(file) for file in dict.fromkeys(file for file, _ in chosen)}
        self._found += contents.found
        self.notes += [*contents.notes, f"The newest results in {folder}: {some(list(map(str, whole)), 4)}."]
        return [(file, only_run(whole[file], number)) for file, number in chosen]

    def add_current(self, results: Results, name: str = "") -> None:
        self._current = records_of(results)
        for record in self._current:
            try:
                check_record(record)
            except ValueError as error:
                raise UsageError(f"these results have no place in a history: {error}") from None
        self._found += [Found(record, name, is_current=True) for record in self._current]

    def check_kept(self, out: Path) -> None:
        """Refuses to write the reports over the only whole results of an earlier run."""
        replaced = os.path.realpath(out / RESULTS)

        def is_replaced(each: Found) -> bool:
            return each.results is not None and os.path.realpath(each.results) == replaced

        for point in points_of(self._found):
            every = [*point.parts, *point.copies]
            others = [each for each in every if each.is_current or (each.results and not is_replaced(each))]
            kept = {shard for each in others for shard in each.record.run.shards}
            if any(is_replaced(each) and not kept.issuperset(each.record.run.shards) for each in every):
                raise UsageError(
                    f"the reports in {out} would replace {out / RESULTS}, which holds run {point.number} of the "
                    "history; choose another folder with --out"
                )

    def record(self, folder: Path, name: str) -> None:
        self.notes.append(f"Recorded in {add_record(folder, name, self._current)}.")

    def section(self, is_asked_for: bool) -> Section | None:
        """Unless it was asked for, there is none without an earlier run."""
        points = points_of(self._found)
        if not points or (not is_asked_for and all(point.is_current for point in points)):
            return None
        series = series_of(points)
        self.notes.append(summary(points, series))
        return render_history(points, series, list(map(PathShortener([]).text, self._left_out)))
