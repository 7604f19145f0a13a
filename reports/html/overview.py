"""What the top of the page says: how many causes of failure there are, and which is the worst."""

from collections.abc import Sequence

from ..causes import by_severity, causes, clearest
from ..columns import Column
from ..wording import counted


class Overview:
    def __init__(self, columns: Sequence[Column]) -> None:
        self._columns = columns
        self.causes = {column.label: causes(column) for column in columns}
        firsts = (found[0] for found in self.causes.values() if found)
        self.worst = min(firsts, key=lambda cause: clearest(cause.cell, cause.failure), default=None)

    @property
    def headline(self) -> str:
        every = [cause for found in self.causes.values() for cause in found]
        if every:
            return f"{counted(len(every), 'cause')} of failure: {by_severity(every)}"
        passed = sum(column.score.passed for column in self._columns)
        checked = sum(column.score.checked for column in self._columns)
        if not checked:
            return "Nothing was checked"
        if passed < checked:
            return f"No failures, but {checked - passed:,} of {counted(checked, 'checked cell')} proved too little"
        return "The one checked cell passes" if checked == 1 else f"All {checked:,} checked cells pass"

    @property
    def caveats(self) -> list[str]:
        """What else is wrong, which the headline must not hide."""
        found = []
        if blocking := sum(len(column.blocking) for column in self._columns):
            found.append(f"The gate fails, on {counted(blocking, 'change')}.")
        if absent := sum(bool(column.backend.error) for column in self._columns):
            found.append(f"{counted(absent, 'backend')} could not run.")
        cells = (cell for column in self._columns if not column.backend.error for cell in column.cells)
        if unreached := sum(cell.verdict == "unavailable" for cell in cells):
            found.append(f"{counted(unreached, 'cell')} could not be checked.")
        return found
