"""Long turns, and steps that move many bytes."""

import random
import sys
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from harness.drivers.base import COMPLETED
from harness.errors import require
from harness.script import Reply, ToolCall
from harness.trial import MB, MS, Chore
from width.cost import Cost, Sample
from width.doors import EVERY, Door
from width.trees import LINE, lines_of
from width.workload import KEEP_LAST, Workloads, workload

_PLUGIN = Path(__file__).resolve().parents[3] / "docs/examples/plugins/word-count/plugin.py"


@workload(EVERY, 2000, "steps")
def steps(door: Door, count: int) -> Iterator[Sample]:
    door.start_warm()
    done = door.turn(door.trial.reads(count, lines=8), KEEP_LAST)
    first, last = (median(part) * MS for part in (done.steps[:20], done.steps[-20:]))
    note = f"{done.bytes_sent / MB:,.0f} MB sent; a step goes from {first:.1f} to {last:.1f} ms"
    yield Sample("One turn of 512-byte reads", done.cost, note, done.bytes_sent)


@workload(EVERY, 1000, "calls")
def plugin_calls(door: Door, count: int) -> Iterator[Sample]:
    row = {"name": "process-plugin", "config": {"command": [sys.executable, str(_PLUGIN)]}}
    door.configure({"insert": [row]})
    door.start_warm()
    calls = [ToolCall("count_words", {"text": f"word {index}"}) for index in range(count)]
    done = door.turn([Chore(calls, ["2 words"])])
    require(done.exchanges[-1].body().count(b"2 words") == count, "a call got no result")
    yield Sample("One step of calls to a Python plugin", done.cost)


@workload(EVERY, 200_000, "deltas")
def long_reply(door: Door, count: int) -> Iterator[Sample]:
    door.start_warm()
    deltas = [f"w{index}," for index in range(count)]
    door.trial.model.load([Reply(text=deltas)])
    cost, turn = door.prompt("Talk.")
    require((turn.outcome, turn.text) == (COMPLETED, "".join(deltas)), "the reply is not whole")
    yield Sample("One reply at full speed", cost)


@workload(EVERY, 50, "MB")
def large_file(door: Door, megabytes: int) -> Iterator[Sample]:
    lines, path = lines_of(megabytes) // 10, door.trial.workspace / "large.rs"
    text = "".join(f"{LINE * (lines - 1)}// mark {index}.\n" for index in range(1, 11))
    path.write_text(text)
    door.start_warm()

    def window(index: int) -> Chore:
        arguments = {"file_path": path.name, "offset": index * lines - 50, "limit": 100}
        return Chore([ToolCall("read", arguments)], [f"mark {index}."])

    def edit(index: int) -> Chore:
        change = {"old_string": f"mark {index}.", "new_string": f"edited {index}."}
        return Chore([ToolCall("edit", {"file_path": path.name, **change})], [])

    done = door.turn([window(index) for index in range(1, 11)])
    note = f"the last takes {done.steps[-1] * MS:.0f} ms"
    yield Sample("Ten windows, from start to end", done.cost, note, bounded=True)
    done = door.turn([window(1), *map(edit, (1, 5, 10))])
    require(path.read_text() == _edited(text, 1, 5, 10), "the edits are not in the file")
    yield Sample("Three edits", done.cost, f"{median(done.steps[1:]) * MS:.0f} ms each")


def _edited(text: str, *marks: int) -> str:
    for mark in marks:
        text = text.replace(f"mark {mark}.", f"edited {mark}.")
    return text


@workload(EVERY, 5000, "kB")
def streamed_write(door: Door, kilobytes: int) -> Iterator[Sample]:
    noise = random.Random(1)
    text = "".join(f'let x = "{noise.randbytes(19).hex()}";\n' for _ in range(kilobytes * 20))
    door.start_warm()
    call = ToolCall("write", {"file_path": "written.rs", "content": text}, fragment=16)
    done = door.turn([Chore([call], [])], KEEP_LAST)
    require((door.trial.workspace / "written.rs").read_text() == text, "the file is not whole")
    yield Sample("A `write` in fragments of 16 characters", done.cost)


@workload(EVERY, 1000, "MB")
def command_output(door: Door, megabytes: int) -> Iterator[Sample]:
    def cost(text: str) -> Cost:
        return door.turn([door.bash(f"{text} | head -c {megabytes * MB}")]).cost

    door.start_warm()
    yield Sample("Lines of text", cost(f"yes '{LINE.rstrip()}'"), bounded=True)
    yield Sample("One line of zero bytes", cost("cat /dev/zero"), bounded=True)


ALL: Workloads = [steps, plugin_calls, long_reply, large_file, streamed_write, command_output]
