#!/usr/bin/env python3
"""Times keystrokes, `@` completion and the file tools, through the stdio server. Linux only.

Usage: tests/bench/files.py [path to dsh] [path to scripted-model]

Needs `rg` on PATH, to compare with.
"""

import json
import statistics
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Callable
from pathlib import Path
from typing import Any

Json = dict[str, Any]
RUNS = 9
LINE = '    let value = parse(input).context("cannot parse 🙂")?;\n'
WORDS = ["parser", "server", "client", "render", "config", "utils", "model", "store", "view", "api"]


class Server:
    def __init__(self, binary: str, model: str, home: Path, workspace: Path) -> None:
        self.model = model
        environment = {
            "DSH_HOME": str(home),
            "HOME": str(home),
            "DEEPSEEK_BASE_URL": model,
            "DEEPSEEK_API_KEY": "scripted",
        }
        command, pipe = [binary, "--framing", "lines"], subprocess.PIPE
        self.process = subprocess.Popen(command, stdin=pipe, stdout=pipe, env=environment)
        ours = {"experimental": {"dsh": {"version": 1, "buffers": True}}}
        self.request("initialize", {"capabilities": ours, "rootUri": workspace.as_uri()})
        self.session = self.request("dsh/session/new", {})["sessionId"]

    def send(self, *messages: Json) -> None:
        assert self.process.stdin
        lines = (json.dumps({"jsonrpc": "2.0", **message}) + "\n" for message in messages)
        self.process.stdin.write("".join(lines).encode())
        self.process.stdin.flush()

    def request(self, method: str, params: Json) -> Json:
        assert self.process.stdout
        self.send({"id": method, "method": method, "params": params})
        answer = next(each for each in map(json.loads, self.process.stdout) if "id" in each)
        assert "result" in answer, answer
        result: Json = answer["result"]
        return result

    def call(self, method: str, **params: object) -> Json:
        return self.request(method, {"sessionId": self.session, **params})

    def cpu_seconds(self) -> float:
        """Of the threads that are alive."""
        threads = Path(f"/proc/{self.process.pid}/task").glob("*/schedstat")
        return sum(int(thread.read_text().split()[0]) for thread in threads) / 1e9

    def tool_ms(self, name: str, arguments: list[Json]) -> list[int]:
        """Makes one call a step, and returns the time from each call to its result in the log."""
        replies: list[Json] = [{"calls": [{"name": name, "arguments": each}]} for each in arguments]
        script = json.dumps([*replies, {"text": ["Done."]}]).encode()
        headers = {"Content-Type": "application/json"}
        urllib.request.urlopen(urllib.request.Request(f"{self.model}/script", script, headers))
        assert self.call("dsh/agent/run", content="Go on")["reason"]["kind"] == "completed"
        events = self.call("dsh/session/events", limit=1_000_000)["events"]
        calls, results = (
            [event for event in events if event["type"] == kind][-len(arguments) :]
            for kind in ("tool/call", "tool/result")
        )
        assert not any("error" in result["data"] for result in results), results[-1]
        return [end["time"] - start["time"] for start, end in zip(calls, results, strict=True)]

    def close(self) -> None:
        self.process.communicate()


def wall_ms(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return (time.perf_counter() - started) * 1000


def report(name: str, value: float, unit: str = "ms") -> None:
    print(f"{name:<58}{value:>9.2f} {unit}")


def keystrokes(server: Server, workspace: Path) -> None:
    count, lines = 20_000, 10_000_000 // len(LINE.encode())
    path = workspace / "typed.rs"
    path.write_text(LINE * lines)
    opened = {"uri": path.as_uri(), "languageId": "rust", "version": 0, "text": LINE * lines}
    server.send({"method": "textDocument/didOpen", "params": {"textDocument": opened}})

    def keystroke(version: int) -> Json:
        at = {"line": version * 7919 % lines, "character": 8}
        params = {
            "textDocument": {"uri": path.as_uri(), "version": version},
            "contentChanges": [{"range": {"start": at, "end": at}, "text": "x"}],
        }
        return {"method": "textDocument/didChange", "params": params}

    server.call("dsh/command/list")
    before = server.cpu_seconds()
    server.send(*map(keystroke, range(1, count + 1)))
    server.call("dsh/command/list")
    report("keystroke in a 10 MB buffer, CPU", (server.cpu_seconds() - before) / count * 1e6, "µs")
    server.send({"method": "textDocument/didClose", "params": {"textDocument": opened}})
    path.unlink()


def reads_and_edits(server: Server, workspace: Path) -> None:
    (workspace / "small.rs").write_text(LINE * 70)
    windows: list[Json] = [{"file_path": "small.rs", "limit": 70 + each} for each in range(200)]
    report("read of 4 KB, mean", statistics.mean(server.tool_ms("read", windows)))
    large = workspace / "large.rs"
    large.write_text(LINE * (50_000_000 // len(LINE.encode())) + "end 0\n")
    window = {"file_path": large.name, "offset": 800_000, "limit": 10}
    report("read near the end of 50 MB", statistics.median(server.tool_ms("read", [window] * 2)))
    edits: list[Json] = [
        {"file_path": large.name, "old_string": f"end {each}", "new_string": f"end {each + 1}"}
        for each in range(3)
    ]
    report("edit of 50 MB", statistics.median(server.tool_ms("edit", edits)))
    large.unlink()


def fill(workspace: Path) -> None:
    """Makes 100,000 files in 2,000 folders."""
    for index in range(2000):
        folder = workspace / "src" / WORDS[index % 10] / f"{WORDS[index // 10 % 10]}_{index}"
        folder.mkdir(parents=True)
        for number in range(50):
            (folder / f"{WORDS[number % 10]}_{number}.rs").write_text(LINE * 10)
    (workspace / "src" / "needle.rs").write_text("fn rare_name() {}\n")


def completion(server: Server) -> None:
    def complete(text: str) -> float:
        return wall_ms(lambda: server.call("dsh/complete", text=text, cursor=len(text))["items"][0])

    report("first `@` in 100,000 files", complete("@"))
    report("first query, which waits for the listing", complete("@n"))
    for text in ("@r", "@needle", "@parser", "@src/view/api", "@srvcfg12.rs"):
        report(f"completion of {text}", statistics.median(complete(text) for _ in range(RUNS)))


def searches(server: Server, workspace: Path) -> None:
    ours, theirs = [], []
    for run in range(RUNS):
        pattern = rf"rare_\w+|absent{run}"
        ours += server.tool_ms("grep", [{"pattern": pattern}])
        command = ["rg", "--hidden", "--line-number", pattern, str(workspace)]
        started = time.perf_counter()
        subprocess.run(command, check=True, capture_output=True)
        theirs.append((time.perf_counter() - started) * 1000)
    report("grep of 100,000 files, best", min(ours))
    report("ripgrep of the same, best", min(theirs))
    report("glob of 100,000 files, best", min(server.tool_ms("glob", [{"pattern": "*_7.rs"}] * 2)))


def main() -> None:
    defaults = ["target/release/dsh", "target/debug/scripted-model"]
    binary, scripted = [*sys.argv[1:], *defaults[len(sys.argv) - 1 :]]
    pipe = subprocess.PIPE
    with (
        tempfile.TemporaryDirectory() as folder,
        subprocess.Popen([scripted], stdin=pipe, stdout=pipe, text=True) as model,
    ):
        assert model.stdout
        workspace = Path(folder).resolve() / "workspace"
        workspace.mkdir()
        server = Server(binary, model.stdout.readline().strip(), Path(folder) / "home", workspace)
        keystrokes(server, workspace)
        reads_and_edits(server, workspace)
        fill(workspace)
        completion(server)
        searches(server, workspace)
        server.close()


if __name__ == "__main__":
    main()
