"""Runs each workload at a usual size and at ten times that, and prints Markdown tables."""

import argparse
import shutil
import sys
import time
from typing import Any

from harness import launch
from harness.errors import Failure
from harness.systems import Ours
from harness.trial import open_trial
from width import editing, sessions, trees, turns, workspaces
from width.cost import Sample
from width.doors import EVERY, SERVERS, Door
from width.report import Row, rows_table
from width.soak import soak
from width.workload import Workload

WORKLOADS = [*workspaces.ALL, *turns.ALL, *editing.ALL, *sessions.ALL]


def parse_arguments() -> argparse.Namespace:
    names = ", ".join(each.name for each in WORKLOADS)
    parser = argparse.ArgumentParser(
        prog="tests/bench/run width", description=__doc__, epilog=f"Workloads: {names}."
    )
    add, doors = parser.add_argument, [door.name for door in EVERY]
    add("filters", nargs="*", metavar="NAME", help="run only workloads whose name holds one")
    add("--doors", nargs="+", choices=doors, default=doors)
    add("--soak", type=int, nargs="?", const=20, metavar="MINUTES", help="soak the first door")
    launch.add_folder_options(parser)
    arguments = parser.parse_args()
    for wanted in arguments.filters:
        if not any(wanted in each.name for each in WORKLOADS):
            parser.error(f"no workload is named like {wanted}; there are {names}")
    if arguments.soak is not None and (arguments.soak < 1 or arguments.doors[0] == "one-shot"):
        parser.error("a soak needs a minute or more, and a door that stays open")
    return arguments


class Run:
    def __init__(self, arguments: argparse.Namespace) -> None:
        self._arguments = arguments
        self.gaps: list[str] = []
        self.failures: list[str] = []

    def measure(self, workload: Workload[Any]) -> None:
        rows: list[Row] = []
        sizes = (workload.size // 10, workload.size)
        for door in (door for door in workload.doors if door.name in self._arguments.doors):
            started, name = time.monotonic(), f"{workload.name} through {door.name}"
            try:
                usual, large = (self._samples(workload, door, size) for size in sizes)
                rows += [Row(door.name, *pair) for pair in zip(usual, large, strict=True)]
            except Failure as failure:
                self.failures.append(f"{name}: {failure}")
            print(f"{name}, {time.monotonic() - started:.1f} s", file=sys.stderr)
        for row in rows:
            place = f"{workload.name} through {row.door}, {row.large.case}"
            self.gaps += [f"{place}: {gap}" for gap in row.gaps()]
        if rows:
            print(f"### `{workload.name}`: {sizes[0]:,} → {sizes[1]:,} {workload.unit}\n")
            print(rows_table(rows), end="\n\n", flush=True)

    def soak(self) -> None:
        door = next(each for each in SERVERS if each.name == self._arguments.doors[0])
        try:
            with open_trial(door.system(), self._arguments.scratch, "soak") as trial:
                samples, self.gaps = soak(door(trial), self._arguments.soak)
                print(f"### Soak through {door.name}\n\n{samples}\n")
        except Failure as failure:
            self.failures.append(f"soak: {failure}")

    def _samples(self, workload: Workload[Any], door: type[Door], size: int) -> list[Sample]:
        scratch, keep = self._arguments.scratch, self._arguments.keep
        with open_trial(door.system(), scratch, workload.name, keep) as trial:
            return list(workload.run(door(trial), size))


def main() -> int:
    arguments = parse_arguments()
    filters = [] if arguments.soak else arguments.filters or [""]
    chosen = [each for each in WORKLOADS if any(wanted in each.name for wanted in filters)]
    if any(each.name.endswith("_search") for each in chosen) and not shutil.which("rg"):
        sys.exit("Searches are compared with ripgrep. Put rg on PATH, then try again.")
    if any(each.name.startswith("linux_") for each in chosen):
        trees.linux(100)  # While there is a network to install it from.
    launch.prepare({"dsh": Ours()}, arguments.scratch)
    run = Run(arguments)
    for workload in chosen:
        run.measure(workload)
    if arguments.soak:
        run.soak()
    for title, lines in (("Gaps", run.gaps), ("Failures", run.failures)):
        if lines:
            print(f"### {title}\n", *(f"- {line}" for line in lines), sep="\n", end="\n\n")
    return int(bool(run.failures))


if __name__ == "__main__":
    sys.exit(main())
