"""What a piece of work cost, and how that grew with its input."""

from collections.abc import Iterable
from dataclasses import dataclass
from statistics import median
from typing import Self

from harness.trial import MB, MS

_SLACK = 1.5
"""Caches and a busy machine explain this much more than linear growth."""


@dataclass(frozen=True)
class Cost:
    """Seconds and bytes. CPU time and peak RSS are the server's, without its commands'."""

    wall: float
    cpu: float | None = None
    peak: float | None = None

    def per(self, count: int) -> "Cost":
        return Cost(self.wall / count, self.cpu and self.cpu / count, self.peak)

    @classmethod
    def median(cls, costs: Iterable[Self]) -> Self:
        every = list(costs)
        cpu, peak = median(each.cpu or 0 for each in every), max(each.peak or 0 for each in every)
        return cls(median(each.wall for each in every), cpu, peak)


@dataclass(frozen=True)
class Sample:
    case: str
    cost: Cost
    note: str = ""
    input: float | None = None
    """The size of the input, where that is not the workload's size."""
    bounded: bool = False
    """Whether memory must not grow with the input at all."""
    missed: str = ""
    """The goal that it misses, if any."""


@dataclass(frozen=True)
class Growth:
    """One quantity at the usual and at the large size, in its printed unit."""

    name: str
    usual: float
    large: float
    allowed: float
    floor: float
    """Below this, the quantity is too small for its ratio to mean anything."""

    @property
    def ratio(self) -> float | None:
        return self.large / self.usual if min(self.usual, self.large) > 0 else None

    @property
    def is_too_fast(self) -> bool:
        return self.large > self.floor and (self.ratio or 0) > self.allowed * _SLACK


def input_ratio(usual: Sample, large: Sample) -> float:
    return large.input / usual.input if large.input and usual.input else 10


def growths(usual: Sample, large: Sample) -> list[Growth | None]:
    """Of wall time, CPU time and memory; `None` for what was not measured."""
    ratio, small, big = input_ratio(usual, large), usual.cost, large.cost
    quantities = (
        ("wall time", small.wall, big.wall, MS, ratio, 20),
        ("CPU", small.cpu, big.cpu, MS, ratio, 20),
        ("memory", small.peak, big.peak, 1 / MB, 1 if large.bounded else ratio, 0),
    )
    return [
        None if low is None or high is None else Growth(name, low * unit, high * unit, *limits)
        for name, low, high, unit, *limits in quantities
    ]
