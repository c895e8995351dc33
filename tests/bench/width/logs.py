"""Writes session logs as dsh stores them."""

import json
from collections.abc import Iterator
from functools import cache
from itertools import count, islice
from pathlib import Path

from harness.drivers.rpc import Json

PROSE = "The parser now reports the line of each error, and the tests cover it. "
_CODE = '    let value = parse(input).context("cannot parse")?;\n'
_TURNS_PER_SUMMARY = 240
"""These fill 80% of a window of a million tokens, the largest that a route has."""


def store(
    home: Path, name: str, cwd: Path, events: int, chunks: int, compacts: bool = False
) -> None:
    """A session titled `Task NAME`, in turns of ten steps."""
    header = json.dumps({"version": 1, "id": name, "createdAt": 0, "cwd": str(cwd)})
    (home / "sessions").mkdir(exist_ok=True)
    log = _log(events, chunks, compacts).replace("$TITLE", f"Task {name}")
    (home / "sessions" / f"{name}.jsonl").write_text(f"{header}\n{log}")


@cache
def _log(events: int, chunks: int, compacts: bool) -> str:
    conversation = _compacted(_conversation(chunks)) if compacts else _conversation(chunks)
    numbered = enumerate(islice(conversation, events))
    entries = ({"seq": seq, "time": 1800000000000, **each} for seq, each in numbered)
    return "".join(json.dumps(entry, separators=(",", ":")) + "\n" for entry in entries)


def _compacted(conversation: Iterator[Json]) -> Iterator[Json]:
    notes = _message("user", {"kind": "plugin", "plugin": "compaction"}, _text("Notes."))
    data = {"message": notes, "provider": "deepseek", "model": "deepseek-flash"}
    seqs = count()
    history: list[int] = []
    for event in conversation:
        seq = next(seqs)
        history += [seq] * ("surfaceOp" in event)
        yield event
        if event["type"] == "turn/end" and event["data"]["turn"] % _TURNS_PER_SUMMARY == 0:
            span = {"op": "replace", "start": history[0], "end": history[-1]}
            history = [next(seqs)]
            yield {"type": "compaction/summary", "ignorable": True, "data": data, "surfaceOp": span}


def _conversation(chunks: int) -> Iterator[Json]:
    yield _event("session/title", {"title": "$TITLE"})
    for turn in count(1):
        yield _event("turn/start", {"turn": turn})
        yield _event("user/message", _message("user", {"kind": "user"}, _text("$TITLE")))
        for number in range(1, 11):
            yield from _step(turn, number, chunks)
        yield _event("turn/end", {"turn": turn, "reason": {"kind": "completed"}})


def _step(turn: int, number: int, chunks: int) -> Iterator[Json]:
    at = {"turn": turn, "step": number}
    call_id = f"call_{turn}_{number}"
    call = {"name": "read", "arguments": '{"file_path":"src/parse.rs"}'}
    model = {"kind": "model", "provider": "deepseek", "model": "deepseek-flash"}
    reply = _message("assistant", model, _text(PROSE), {"type": "tool-call", "id": call_id, **call})
    output = {"type": "tool-result", "toolCallId": call_id, "content": [_text(_CODE * 20)]}
    result = _message("user", {"kind": "tool", "callId": call_id}, output)
    chunk = {"type": "text-delta", "index": 0, "text": "parser "}
    yield _event("step/start", at)
    yield from [_event("assistant/chunk", {**at, "chunk": chunk})] * chunks
    yield _event("assistant/message", {**at, "message": reply})
    yield _event("tool/call", {**at, "callId": call_id, **call})
    yield _event("tool/result", {**at, "message": result})
    yield _event("step/end", at)


def _event(kind: str, data: Json) -> Json:
    enters_history = kind in ("user/message", "assistant/message", "tool/result")
    surface = {"surfaceOp": {"op": "append"}} if enters_history else {}
    return {"type": kind, "data": data, **surface}


def _message(role: str, source: Json, *content: Json) -> Json:
    return {"id": "0123456789abcdef", "role": role, "content": content, "source": source}


def _text(words: str) -> Json:
    return {"type": "text", "text": words}
