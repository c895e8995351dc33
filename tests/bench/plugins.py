#!/usr/bin/env python3
"""Times plugins, reloads and many idle sessions, through the stdio server. Linux only.

Usage: tests/bench/plugins.py [path to dsh] [path to scripted-model]
"""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from files import Server, report, wall_ms

PLUGIN = Path(__file__).resolve().parents[2] / "docs/examples/plugins/word-count/plugin.py"


def resident_mb(server: Server) -> float:
    pages = int(Path(f"/proc/{server.process.pid}/statm").read_text().split()[1])
    return pages * 4096 / 1e6


def patch(home: Path, server: Server, *rows: object) -> float:
    (home / "cordis.patch.yml").write_text(json.dumps([{"insert": rows}]))
    return wall_ms(lambda: server.call("dsh/command/run", line="/reload"))


def plugins(home: Path, server: Server) -> None:
    section = {"name": "prompt-section"}
    reloads = [patch(home, server, section | {"config": {"text": str(n)}}) for n in range(50)]
    report("reload of one row", statistics.median(reloads))

    patch(
        home,
        server,
        {"name": "process-plugin", "config": {"command": [sys.executable, str(PLUGIN)]}},
    )
    # The log's times are whole milliseconds, so only a mean can show less.
    calls = server.tool_ms("count_words", [{"text": f"word {n}"} for n in range(300)])
    report("tool call to a Python plugin, mean", statistics.mean(calls))


def idle_sessions(server: Server) -> None:
    before = resident_mb(server)
    took = wall_ms(lambda: [server.request("dsh/session/new", {}) for _ in range(1000)])
    report("opening 1,000 sessions", took)
    report("memory that they add", resident_mb(server) - before, "MB")
    time.sleep(1)
    cpu = server.cpu_seconds()
    time.sleep(5)
    report("CPU in 5 s of idling with them", max(0, server.cpu_seconds() - cpu) * 1000)


def main(binary: str = "target/release/dsh", model: str = "target/debug/scripted-model") -> None:
    pipe = subprocess.PIPE
    with (
        tempfile.TemporaryDirectory() as folder,
        subprocess.Popen([model], stdin=pipe, stdout=pipe, text=True) as scripted,
    ):
        assert scripted.stdout
        home, workspace = Path(folder) / "home", Path(folder).resolve() / "workspace"
        home.mkdir()
        workspace.mkdir()
        server = Server(binary, scripted.stdout.readline().strip(), home, workspace)
        plugins(home, server)
        idle_sessions(server)
        server.close()


if __name__ == "__main__":
    main(*sys.argv[1:])
