#!/usr/bin/env python3
"""Times listing, searching and opening stored sessions, through the stdio server.

Usage: tests/bench/sessions.py [path to dsh]
"""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

Json = dict[str, Any]
RUNS = 7
PROSE = "The parser now reports the line of each error, and the tests cover it. "
CODE = '    let value = parse(input).context("cannot parse")?;\n'


def event(kind: str, data: Json) -> Json:
    enters_history = kind in ("user/message", "assistant/message", "tool/result")
    surface = {"surfaceOp": {"op": "append"}} if enters_history else {}
    return {"type": kind, "data": data, **surface}


def message(role: str, source: Json, *content: Json) -> Json:
    return {"id": "0123456789abcdef", "role": role, "content": content, "source": source}


def text(words: str) -> Json:
    return {"type": "text", "text": words}


def step(turn: int, number: int, chunks: int) -> Iterator[Json]:
    at = {"turn": turn, "step": number}
    call_id = f"call_{turn}_{number}"
    call = {"name": "read", "arguments": '{"file_path":"src/parse.rs"}'}
    model = {"kind": "model", "provider": "deepseek", "model": "deepseek-flash"}
    reply = message("assistant", model, text(PROSE), {"type": "tool-call", "id": call_id, **call})
    output = {"type": "tool-result", "toolCallId": call_id, "content": [text(CODE * 20)]}
    result = message("user", {"kind": "tool", "callId": call_id}, output)
    chunk = {"type": "text-delta", "index": 0, "text": "parser "}
    yield event("step/start", at)
    yield from [event("assistant/chunk", {**at, "chunk": chunk})] * chunks
    yield event("assistant/message", {**at, "message": reply})
    yield event("tool/call", {**at, "callId": call_id, **call})
    yield event("tool/result", {**at, "message": result})
    yield event("step/end", at)


def conversation(prompt: str, chunks: int) -> Iterator[Json]:
    """Endless turns of ten steps, which are never compacted."""
    yield event("session/title", {"title": prompt})
    for turn in range(1, sys.maxsize):
        yield event("turn/start", {"turn": turn})
        yield event("user/message", message("user", {"kind": "user"}, text(prompt)))
        for number in range(1, 11):
            yield from step(turn, number, chunks)
        yield event("turn/end", {"turn": turn, "reason": {"kind": "completed"}})


def store(home: Path, name: str, cwd: Path, events: Iterator[Json]) -> None:
    header = {"version": 1, "id": name, "createdAt": 0, "cwd": str(cwd)}
    entries = ({"seq": seq, "time": 1800000000000, **each} for seq, each in enumerate(events))
    lines = (json.dumps(entry, separators=(",", ":")) + "\n" for entry in (header, *entries))
    (home / "sessions").mkdir(parents=True, exist_ok=True)
    (home / "sessions" / f"{name}.jsonl").write_text("".join(lines))


def timed(binary: str, home: Path, method: str, params: Json) -> float:
    """Milliseconds that one request takes in a fresh server."""
    command, pipe = [binary, "--framing", "lines"], subprocess.PIPE
    environment = {"DSH_HOME": str(home), "HOME": str(home)}
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, env=environment, text=True) as server:

        def request(method: str, params: Json) -> None:
            assert server.stdin and server.stdout
            sent = {"jsonrpc": "2.0", "id": method, "method": method, "params": params}
            print(json.dumps(sent), file=server.stdin, flush=True)
            answer = next(each for each in map(json.loads, server.stdout) if "id" in each)
            assert "result" in answer, answer

        request("initialize", {"capabilities": {"experimental": {"dsh": {"version": 1}}}})
        started = time.perf_counter()
        request(method, params)
        elapsed = time.perf_counter() - started
        server.kill()
    return elapsed * 1000


def main() -> None:
    binary = str(Path(sys.argv[1] if sys.argv[1:] else "target/release/dsh").resolve())
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder).resolve()
        many, long = root / "many", root / "long"
        for number in range(10_000):
            events = islice(conversation(f"Task {number}", chunks=5), 40)
            store(many, f"s{number}", root / f"project-{number % 1000}", events)
        for name, chunks in (("streamed", 45), ("dense", 0)):
            store(long, name, root, islice(conversation("Task", chunks), 100_000))

        listing, opening = "dsh/session/list", "dsh/session/open"
        rare = {"cwd": str(root / "project-7")}
        cases: list[tuple[str, Path, str, Json]] = [
            ("List 10,000 sessions, first page", many, listing, {}),
            ("List the 10 of one folder", many, listing, rare),
            ("List all 10,000 in one page", many, listing, {"limit": 10_000}),
            ("Search them all, no match", many, listing, {"query": "walrus"}),
            ("Open 100,000 events, 2,000 steps", long, opening, {"sessionId": "streamed"}),
            ("Open 100,000 events, 19,000 steps", long, opening, {"sessionId": "dense"}),
        ]
        print(f"{'ms':36}{'first':>8}{'median':>8}{'best':>8}")
        for label, home, method, params in cases:
            (home / "sessions" / "index.json").unlink(missing_ok=True)
            first, *rest = (timed(binary, home, method, params) for _ in range(RUNS + 1))
            print(f"{label:36}{first:8.1f}{statistics.median(rest):8.1f}{min(rest):8.1f}")


if __name__ == "__main__":
    main()
