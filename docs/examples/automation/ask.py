#!/usr/bin/env python3
"""Runs one prompt over the protocol, printing the reply as it streams: ask.py "prompt"."""

import json
import subprocess
import sys
from typing import Any

PIPE = subprocess.PIPE
server = subprocess.Popen(["dsh", "--framing", "lines"], stdin=PIPE, stdout=PIPE, encoding="utf-8")


def call(method: str, **params: object) -> Any:
    assert server.stdin and server.stdout
    request = {"jsonrpc": "2.0", "id": method, "method": method, "params": params}
    print(json.dumps(request), file=server.stdin, flush=True)
    for line in server.stdout:
        message = json.loads(line)
        if message.get("id") == method:
            if "error" in message:
                sys.exit(message["error"]["message"])
            return message["result"]
        for event in message["params"].get("events", []):
            if event["type"] == "assistant/chunk":
                chunk = event["data"]["chunk"]
                if chunk["type"] == "text-delta":
                    print(chunk["text"], end="", flush=True)
    sys.exit("dsh ended early")


call("initialize", capabilities={})
session = call("dsh/session/new")["sessionId"]
reason = call("dsh/agent/run", sessionId=session, content=sys.argv[1])["reason"]
print()
server.communicate()
sys.exit(None if reason["kind"] == "completed" else f"The turn ended with {reason}")
