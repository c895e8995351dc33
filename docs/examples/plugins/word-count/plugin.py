"""A tool for the model and a slash command for the user, both counting words."""

import json
import sys


def send(**message: object) -> None:
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


TOOL = {
    "name": "count_words",
    "description": "Count the words of a text exactly.",
    "parameters": {"properties": {"text": {"type": "string"}}, "required": ["text"]},
    "readOnly": True,
}
COMMAND = {"name": "words", "description": "Count words", "usage": "text"}
send(id=1, method="dsh/plugin/register", params={"tools": [TOOL], "commands": [COMMAND]})

for line in sys.stdin.buffer:
    request = json.loads(line)
    if request.get("method") == "dsh/plugin/tool":
        count = len(request["params"]["arguments"]["text"].split())
        send(id=request["id"], result={"content": f"{count} words"})
    elif request.get("method") == "dsh/plugin/command":
        count = len(request["params"]["input"].split())
        send(id=request["id"], result={"ok": True, "text": f"{count} words"})
