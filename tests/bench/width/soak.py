"""Everyday work at a gentle pace, for long enough to show what a process keeps."""

import os
import sys
import time
from dataclasses import astuple, dataclass
from itertools import count
from statistics import median
from typing import Self

from harness.drivers.base import CANCELLED
from harness.errors import require
from harness.proctree import memory_bytes
from harness.script import Reply, ToolCall
from harness.table import figure, table
from harness.trial import MB, MS, Chore, wait_until
from width.doors import Native, Server
from width.editor import Editor
from width.sessions import idle

_PAUSE = 0.5
_HEAD = ["Minute", "Sessions so far", "Anonymous memory, MB", "Descriptors", "Threads"]


@dataclass(frozen=True)
class Holdings:
    megabytes: float
    descriptors: int
    threads: int

    @classmethod
    def of(cls, pid: int) -> Self:
        counts = (len(os.listdir(f"/proc/{pid}/{kind}")) for kind in ("fd", "task"))
        return cls(memory_bytes(pid, "RssAnon") / MB, *counts)


def soak(door: Server, minutes: int) -> tuple[str, list[str]]:
    """Returns a table, and what grew or went on working."""
    editor, reads = Editor(door), door.trial.reads(3)
    door.start_warm()
    rows, samples, numbers, started = [_HEAD], [], count(1), time.monotonic()
    for minute in range(1, minutes + 1):
        while time.monotonic() < started + minute * 60:
            _session(door, editor, reads, number := next(numbers))
        samples.append(Holdings.of(door.pid))
        rows.append([str(minute), str(number), *map(figure, astuple(samples[-1]))])
        print(f"soak through {door.name}:", *rows[-1], file=sys.stderr)
    time.sleep(15)  # Spare threads and connections time out.
    rest = idle(door, 30)
    rows.append(["At rest", "", *map(figure, astuple(Holdings.of(door.pid)))])

    # The first quarter warms caches up, so the second is the baseline.
    quarter = max(1, minutes // 4)
    early, late = samples[-3 * quarter :][:quarter], samples[-quarter:]
    gaps = [f"misses {rest.missed} at rest"] if rest.missed else []
    for field, slack in (("megabytes", 1), ("descriptors", 2), ("threads", 2)):
        before, after = (median(getattr(each, field) for each in part) for part in (early, late))
        if after > before + slack:
            gaps.append(f"{field} grew from {figure(before)} to {figure(after)}")
    cpu = figure((rest.cost.cpu or 0) * MS)
    return f"{table(rows)}\n\nCPU at rest, in 30 s: {cpu} ms", gaps


def _session(door: Server, editor: Editor, reads: list[Chore], number: int) -> None:
    """One session's life: search, edit, run, cancel, undo, close and resume."""
    driver, path = door.driver, door.trial.workspace / f"note-{number % 20}.rs"
    door.session = driver.new_session()
    path.write_text(f"let old = {number};\n")
    editor.open({path: f"// typed\nlet old = {number};\n"})
    name = {"file_path": path.name}
    calls = [
        ToolCall("grep", {"pattern": f"old = {number};"}),
        ToolCall("glob", {"pattern": "*.rs"}),
        ToolCall("read", name),
        ToolCall("edit", {**name, "old_string": "old", "new_string": "new"}),
    ]
    for chores in (reads, [Chore([call], []) for call in calls]):
        door.turn(chores)
        time.sleep(_PAUSE)
    require("new" in editor.text(path), "the edit missed its buffer")
    if isinstance(door, Native):
        door.call("dsh/complete", text="@note", cursor=5)
    door.command("/review keep")
    door.turn([door.bash(f"seq {number} {number + 20_000} | tee made.txt")])
    door.command("/rewind")
    require(not (door.trial.workspace / "made.txt").exists(), "the rewind left a file")
    time.sleep(_PAUSE)

    door.trial.model.load([Reply(text=["slowly "] * 500, pauseMs=20)])
    turn = driver.begin(door.session, "Talk.")
    require(wait_until(lambda: len(turn.chunks) > 5), "the stream did not start")
    driver.cancel(door.session)
    turn.wait()
    require(turn.outcome == CANCELLED, f"the turn ended with: {turn.outcome}")
    driver.close_session(door.session)
    driver.resume(door.session)
    door.turn()
    driver.close_session(door.session)
    editor.close(path)
    time.sleep(_PAUSE)
