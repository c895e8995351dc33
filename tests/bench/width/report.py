"""Sets each case's costs at the two sizes side by side."""

from collections.abc import Sequence
from dataclasses import dataclass

from harness.table import figure, table
from width.cost import Growth, Sample, growths, input_ratio

_HEAD = ["Case", "Door", "Wall, ms", "×", "CPU, ms", "×", "Peak, MB", "×", "At the large size"]


@dataclass(frozen=True)
class Row:
    door: str
    usual: Sample
    large: Sample

    def gaps(self) -> list[str]:
        every = growths(self.usual, self.large)
        gaps = [f"{each.name} outgrows the input" for each in every if each and each.is_too_fast]
        return [*gaps, f"misses {self.large.missed}"] if self.large.missed else gaps

    def cells(self) -> list[str]:
        figures = [cell for each in growths(self.usual, self.large) for cell in _cells(each)]
        notes = [self.large.note] if self.large.note else []
        if self.large.input:
            notes.insert(0, f"{input_ratio(self.usual, self.large):.0f}× the input")
        notes += [f"**{gap}**" for gap in self.gaps()]
        return [self.large.case.replace("|", r"\|"), self.door, *figures, "; ".join(notes)]


def rows_table(rows: Sequence[Row]) -> str:
    """The doors of one case come together."""
    cases = list(dict.fromkeys(row.large.case for row in rows))
    ordered = sorted(rows, key=lambda row: cases.index(row.large.case))
    return table([_HEAD, *(row.cells() for row in ordered)])


def _cells(growth: Growth | None) -> list[str]:
    if not growth:
        return ["", ""]
    ratio = f"{growth.ratio:.1f}" if growth.ratio else ""
    return [f"{figure(growth.usual)} → {figure(growth.large)}", ratio]
