"""Start-up, searches, `@` completion and snapshots in large workspaces."""

import re
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from statistics import median

from harness.errors import require
from harness.script import ToolCall
from harness.trial import MS, Chore
from width import trees
from width.cost import Cost, Sample
from width.doors import EVERY, NATIVE, Door, Native
from width.workload import RUNS, Workloads, workload

_RIPGREP_GOAL = 1.2
_COMPLETION_GOAL = 0.030
_SNAPSHOT_GOAL = 0.005
_SHOWN_FILES = 100


def _enter_made_up(door: Door, files: int) -> None:
    door.trial.workspace = trees.made_up(door.trial.root.parent, files)


@workload(EVERY, 100, "% of Linux")
def linux_start(door: Door, percent: int) -> Iterator[Sample]:
    door.trial.workspace = trees.linux(percent)
    yield Sample("Start-up", Cost.median(door.start() for _ in range(RUNS)))
    done = door.turn([door.bash("test -f .git/HEAD"), *door.trial.echoes(RUNS)])
    yield Sample("A turn with the first command", done.cost)
    yield Sample("A later command", Cost(median(done.steps[1:])))


@workload(EVERY, 100, "% of Linux")
def linux_search(door: Door, percent: int) -> Iterator[Sample]:
    door.trial.workspace = trees.linux(percent)
    door.start_warm()
    for pattern in ("copy_struct_from_user", r"(?i)\w+_disable_clocks\("):
        yield _grep(door, pattern)
    for pattern in ("*sched*.h", "*.c"):
        yield _glob(door, pattern)


@workload(EVERY, 100_000, "files")
def files_search(door: Door, files: int) -> Iterator[Sample]:
    _enter_made_up(door, files)
    door.start_warm()
    yield _grep(door, r"rare_\w+")
    yield _glob(door, "*_7.rs")


def _grep(door: Door, pattern: str) -> Sample:
    def agree(ours: list[str], theirs: list[str]) -> bool:
        found, path = set(), ""
        for line in ours:
            if number := re.match(r"\d+(?=:)", line):
                found.add((path, number[0]))
            else:
                path = line
        return found == {tuple(line.split(":")[:2]) for line in theirs}

    return _search(door, "grep", pattern, ["--line-number", "--regexp", pattern], agree)


def _glob(door: Door, pattern: str) -> Sample:
    # The tool lists symbolic links too.
    command = ["find", "-type", "l", "-name", pattern, "-printf", r"%P\n"]
    links = subprocess.check_output(command, cwd=door.trial.workspace, text=True).splitlines()

    def agree(ours: list[str], files: list[str]) -> bool:
        theirs = files + links
        if len(theirs) <= _SHOWN_FILES:
            return sorted(ours) == sorted(theirs)
        return set(ours[:-1]) < set(theirs) and f" of {len(theirs)} files" in ours[-1]

    return _search(door, "glob", pattern, ["--files", "--glob", pattern], agree)


def _search(
    door: Door,
    tool: str,
    pattern: str,
    flags: Sequence[str],
    agree: Callable[[list[str], list[str]], bool],
) -> Sample:
    """The tool and ripgrep take turns, so that a busy machine slows both alike."""
    command = ["rg", "--no-config", "--hidden", *flags, "--glob", "!.git"]
    turns, ripgrep = [], []
    for _ in range(2):
        started = time.perf_counter()
        theirs = subprocess.run(
            command, cwd=door.trial.workspace, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE
        )
        ripgrep.append(time.perf_counter() - started)
        turns.append(door.turn([Chore([ToolCall(tool, {"pattern": pattern})], [])]))
        ours, found = turns[-1].last_result().splitlines(), theirs.stdout.decode().splitlines()
        require(found, f"ripgrep finds no {pattern} in this tree")
        require(agree(ours, found), f"{tool} and ripgrep disagree on {pattern}")
    best = min(turns, key=lambda turn: turn.steps[0])
    ratio = best.steps[0] / min(ripgrep)
    return Sample(
        f"{tool} `{pattern}`",
        best.cost,
        note=f"{len(found):,} found; {ratio:.2f}× ripgrep's {min(ripgrep) * MS:,.0f} ms",
        missed=f"{_RIPGREP_GOAL}× ripgrep" if ratio > _RIPGREP_GOAL else "",
    )


@workload(NATIVE, 100, "% of Linux")
def linux_completion(door: Native, percent: int) -> Iterator[Sample]:
    door.trial.workspace = trees.linux(percent)
    yield from _completions(door, ["@sched", "@r", "@drivers/net/eth", "@drvgpuamd.h"])


@workload(NATIVE, 100_000, "files")
def files_completion(door: Native, files: int) -> Iterator[Sample]:
    _enter_made_up(door, files)
    yield from _completions(door, ["@needle", "@r", "@parser", "@src/view/api", "@srvcfg12.rs"])


def _completions(door: Native, queries: Sequence[str]) -> Iterator[Sample]:
    def complete(text: str) -> Cost:
        cost, result = door.call("dsh/complete", text=text, cursor=len(text))
        require(any(item["kind"] != "mention" for item in result["items"]), f"no file for {text}")
        return cost

    def sample(case: str, cost: Cost) -> Sample:
        missed = f"{_COMPLETION_GOAL * MS:.0f} ms" if cost.wall > _COMPLETION_GOAL else ""
        return Sample(case, cost, missed=missed)

    door.start()
    yield sample("The first query, at once", complete(queries[0]))
    door.start()
    time.sleep(0.5)
    keys = []
    for length in range(1, len(queries[0]) + 1):
        keys.append(complete(queries[0][:length]))
        time.sleep(max(0, 0.1 - keys[-1].wall))
    slowest = max(keys, key=lambda cost: cost.wall)
    yield sample("Typed after 0.5 s at 10 keys a second: the slowest", slowest)
    later = (Cost.median(complete(query) for _ in range(RUNS)) for query in queries)
    yield sample("Later queries: the slowest", max(later, key=lambda cost: cost.wall))


@workload(EVERY, 100_000, "files")
def snapshots(door: Door, files: int) -> Iterator[Sample]:
    _enter_made_up(door, files)
    written = door.trial.workspace / "written"
    writes = [door.bash(f"echo {index} > written") for index in range(50)]

    def commands(chores: Sequence[Chore], **row: object) -> list[float]:
        door.configure({"id": "snapshots", **row})
        door.start_warm()
        return door.turn(chores).steps

    chores = [*door.trial.echoes(51), *writes]
    bare = commands(chores, disabled=True)
    written.unlink()
    full = commands(chores)
    door.command("/review reject")
    require(not written.exists(), "the snapshots missed a write")
    yield Sample("Added to the first command", Cost(full[0] - bare[0]))
    for case, part in (("Added to `echo`", slice(1, 51)), ("Added to a write", slice(51, None))):
        added = median(full[part]) - median(bare[part])
        missed = f"{_SNAPSHOT_GOAL * MS:.0f} ms" if added > _SNAPSHOT_GOAL else ""
        yield Sample(case, Cost(added), missed=missed)
    unwatched = commands(door.trial.echoes(2), config={"maxWatches": 0})
    yield Sample("A whole later command, with no watches", Cost(unwatched[1]))


ALL: Workloads = [
    linux_start,
    linux_search,
    linux_completion,
    files_search,
    files_completion,
    snapshots,
]
