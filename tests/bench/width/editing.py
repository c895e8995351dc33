"""Open buffers, pending hunks and rewinds."""

from collections.abc import Iterator
from pathlib import Path

from harness.drivers.rpc import Json
from harness.errors import require
from harness.script import ToolCall
from harness.trial import Chore
from width.cost import Cost, Sample
from width.doors import EVERY, NATIVE, SERVERS, Door, Native, Server
from width.editor import Editor
from width.trees import LINE, lines_of
from width.workload import RUNS, Workloads, workload

_KEYSTROKE_GOAL = 50e-6


@workload(SERVERS, 500, "unsaved buffers")
def buffers(door: Server, count: int) -> Iterator[Sample]:
    editor, body = Editor(door), "let value = parse(input)?;\n" * 400
    paths = [door.trial.workspace / f"file_{index}.rs" for index in range(count)]
    for path in paths:
        path.write_text(body)
    door.start_warm()
    texts = {path: f"// typed in {path.name}\n{body}" for path in paths}
    opening = door.measure(lambda: editor.open(texts))
    if isinstance(door, Native):
        yield Sample("Opening them", opening)

    reads = [ToolCall("read", {"file_path": path.name, "limit": 1}) for path in paths]
    done = door.turn([Chore(reads, [f"typed in {path.name}" for path in paths])])
    yield Sample("Reading each, in one step", done.cost)
    search = ToolCall("grep", {"pattern": r"typed in file_(\d)\.rs"})
    yield Sample("A grep", door.turn([Chore([search], ["1:// typed in file_9.rs"])]).cost)
    change = {"old_string": "typed", "new_string": "edited"}
    edits = [ToolCall("edit", {"file_path": path.name, **change}) for path in paths[:10]]
    done = door.turn([Chore([edit], []) for edit in edits])
    landed = (editor.text(path) == texts[path].replace("typed", "edited") for path in paths[:10])
    require(all(landed), "an edit missed its buffer")
    yield Sample("Ten edits", done.cost)
    yield Sample("Ten commands", door.turn(door.trial.echoes(10)).cost)


@workload(NATIVE, 10, "MB")
def keystrokes(door: Native, megabytes: int) -> Iterator[Sample]:
    editor, lines, keys = Editor(door), lines_of(megabytes), 10_000
    path = door.trial.workspace / "typed.rs"
    door.start_warm()

    def typing(case: str) -> Sample:
        def press_keys() -> None:
            for key in range(1, keys + 1):
                at = {"line": key * 7919 % lines, "character": 8}
                editor.announce(path.as_uri(), {"range": {"start": at, "end": at}, "text": "x"})
            editor.settle()

        editor.open({path: path.read_text()})
        cost = door.measure(press_keys).per(keys)
        window = {"file_path": path.name, "offset": keys * 7919 % lines + 1, "limit": 1}
        door.turn([Chore([ToolCall("read", window)], ["let x"])])
        editor.close(path)
        missed = f"{_KEYSTROKE_GOAL * 1e6:.0f} µs" if (cost.cpu or 0) > _KEYSTROKE_GOAL else ""
        return Sample(case, cost, missed=missed)

    path.write_text(LINE * lines + "old\n")
    yield typing("A keystroke")
    read = ToolCall("read", {"file_path": path.name, "limit": 1})
    edit = ToolCall("edit", {"file_path": path.name, "old_string": "old", "new_string": "new"})
    door.turn([Chore([read], []), Chore([edit], [])])
    require(_pending(door)[1], "the edit left no hunk")
    yield typing("The same, with a hunk pending")


@workload(EVERY, 5000, "hunks")
def hunks(door: Door, count: int) -> Iterator[Sample]:
    path = door.trial.workspace / "hunks.rs"
    text = "".join(f"let old_{index} = 1;\n" + "// kept\n" * 9 for index in range(count))
    path.write_text(text)
    door.start_warm()
    done = door.turn([door.bash("sed -i s/old/new/ hunks.rs")])
    yield Sample("A command that makes them", done.cost)
    path.write_text(f"// typed\n{path.read_text()}// typed\n")
    if isinstance(door, Native):
        listings = [_pending(door) for _ in range(RUNS)]
        ids = [hunk["id"] for hunk in listings[0][1][0]["hunks"]]
        require(len(ids) == count, f"{len(ids)} hunks are pending")
        yield Sample("Listing them after typing", Cost.median(cost for cost, _ in listings))
        rejections = (
            door.call("dsh/review/resolve", action="reject", hunkIds=[each]) for each in ids[:RUNS]
        )
        yield Sample("Rejecting one", Cost.median(cost for cost, _ in rejections))
        require(path.read_text().count("old") == RUNS, "a rejection did not reach the file")
    yield Sample("`/review`", door.command("/review"))
    yield Sample("`/review reject`", door.command("/review reject"))
    require(path.read_text() == f"// typed\n{text}// typed\n", "the file is not as it was")


@workload(EVERY, 1000, "files")
def rewind(door: Door, count: int) -> Iterator[Sample]:
    paths = [door.trial.workspace / f"file_{index}.rs" for index in range(count)]
    for path in paths:
        path.write_text(_text(path, "old"))
    door.start_warm()
    done = door.turn([door.bash("sed -i s/old/new/ file_*")])
    yield Sample("A command that changes them", done.cost)
    if isinstance(door, Native):
        cost, files = _pending(door)
        require(len(files) == count, f"{len(files)} files are pending")
        yield Sample("Listing them", cost)
    for line, end in (("/rewind", "old"), ("/redo", "new")):
        yield Sample(f"`{line}`", door.command(line))
        require(
            all(path.read_text() == _text(path, end) for path in paths), f"{line} missed a file"
        )


def _text(path: Path, end: str) -> str:
    return f"// {path.name}\n" * 200 + f"{end}\n"


def _pending(door: Native) -> tuple[Cost, list[Json]]:
    cost, result = door.call("dsh/review/list")
    return cost, result["files"]


ALL: Workloads = [buffers, keystrokes, hunks, rewind]
