"""How a workload is declared."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from width.cost import Sample
from width.doors import Door

D = TypeVar("D", bound=Door)
Run = Callable[[D, int], Iterator[Sample]]

RUNS = 7
"""How often a quick request is repeated for its median."""
KEEP_LAST = 64_000
"""The end of a request that holds the newest result, for turns too long to keep whole."""


@dataclass(frozen=True)
class Workload(Generic[D]):
    run: Run[D]
    doors: Sequence[type[D]]
    size: int
    """The large size. The usual one is a tenth of it."""
    unit: str

    @property
    def name(self) -> str:
        return self.run.__name__


Workloads = list[Workload[Any]]


def workload(doors: Sequence[type[D]], size: int, unit: str) -> Callable[[Run[D]], Workload[D]]:
    return lambda run: Workload(run, doors, size, unit)
