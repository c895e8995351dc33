#!/usr/bin/env python3
"""Times snapshots, review and rewind, through the stdio server. Linux only.

Usage: tests/bench/review.py [path to dsh] [path to scripted-model]
"""

import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from files import RUNS, Json, Server, fill, keystrokes, report, wall_ms

Start = Callable[[str], Server]
NO_SNAPSHOTS = "- {id: snapshots, disabled: true}\n"
NO_WATCHES = "- {id: snapshots, config: {maxWatches: 0}}\n"


def bash(server: Server, *commands: str) -> list[int]:
    return server.tool_ms("bash", [{"command": command} for command in commands])


def commands(start: Start, name: str) -> None:
    """The servers take turns, so that a busy machine slows both alike."""
    bare, full = start(NO_SNAPSHOTS), start("")
    first = bash(full, "true")[0] - bash(bare, "true")[0]
    report(f"{name}: added to the first command", first)
    for label, command in (("echo", "echo {}"), ("a write", "echo {} > written")):
        added = []
        for batch in range(20):
            lines = [command.format(batch * 10 + index) for index in range(10)]
            without, with_snapshots = (statistics.mean(bash(each, *lines)) for each in (bare, full))
            added.append(with_snapshots - without)
        report(f"{name}: added to {label}", statistics.median(added))
    bare.close()
    full.close()


def without_watches(start: Start) -> None:
    server = start(NO_WATCHES)
    times = bash(server, *(f"echo {index}" for index in range(4)))
    report("100,000 files: a whole command, with no watches", statistics.median(times[1:]))
    server.close()


def many_hunks(server: Server, workspace: Path) -> None:
    path = workspace / "hunks.rs"
    path.write_text("".join(f"let old_{index} = 1;\n" + "// kept\n" * 9 for index in range(5000)))
    report("a command that makes 5,000 hunks", bash(server, "sed -i s/old/new/ hunks.rs")[0])
    path.write_text("// typed\n" + path.read_text() + "// typed\n")

    def hunks() -> list[Json]:
        listed: list[Json] = server.call("dsh/review/list")["files"][0]["hunks"]
        return listed

    ids = [hunk["id"] for hunk in hunks()]
    assert len(ids) == 5000
    report("listing them, after typing", statistics.median(wall_ms(hunks) for _ in range(RUNS)))

    def reject(chosen: list[str]) -> float:
        return wall_ms(lambda: server.call("dsh/review/resolve", action="reject", hunkIds=chosen))

    report("rejecting one", statistics.median(reject([each]) for each in ids[:RUNS]))
    report("rejecting the rest", reject(ids[RUNS:]))
    assert "new" not in path.read_text()


def many_files(server: Server, workspace: Path) -> None:
    paths = [workspace / f"file_{index}.rs" for index in range(1000)]
    for path in paths:
        path.write_text(f"// {path.name}\n" * 200 + "old\n")
    report("a command that changes 1,000 files", bash(server, "sed -i s/old/new/ file_*")[0])
    report("listing them", wall_ms(lambda: server.call("dsh/review/list")))
    for line, end in (("/rewind", "old\n"), ("/redo", "new\n")):
        report(f"{line} of 1,000 files", command_ms(server, line))
        assert all(path.read_text().endswith(end) for path in paths)


def command_ms(server: Server, line: str) -> float:
    return wall_ms(lambda: server.call("dsh/command/run", line=line))


def main(binary: str = "target/release/dsh", model: str = "target/debug/scripted-model") -> None:
    pipe = subprocess.PIPE
    with (
        subprocess.Popen([model], stdin=pipe, stdout=pipe, text=True) as scripted,
        tempfile.TemporaryDirectory(dir="/var/tmp") as folder,
    ):
        assert scripted.stdout
        url, workspace = scripted.stdout.readline().strip(), Path(folder, "workspace")
        workspace.mkdir()

        def start(patch: str) -> Server:
            home = Path(tempfile.mkdtemp(dir=folder))
            (home / "cordis.patch.yml").write_text(patch)
            return Server(binary, url, home, workspace)

        commands(start, "1 file")
        server = start("")
        many_hunks(server, workspace)
        many_files(server, workspace)
        # The file that is typed in has a pending hunk, so each key is reported.
        bash(server, "echo new > typed.rs")
        keystrokes(server, workspace)
        server.close()
        fill(workspace)
        commands(start, "100,000 files")
        without_watches(start)


if __name__ == "__main__":
    main(*sys.argv[1:])
