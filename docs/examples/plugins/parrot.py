"""A model adapter, chosen as `parrot/grey`. It streams the last message back."""

import json
import sys


def send(**message: object) -> None:
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


PROVIDER = {"provider": "parrot", "models": [{"id": "grey", "contextWindow": 100_000}]}
send(id=1, method="dsh/plugin/register", params={"providers": [PROVIDER]})

for line in sys.stdin.buffer:
    request = json.loads(line)
    if request.get("method") == "dsh/plugin/model":
        params = request["params"]
        for word in params["messages"][-1]["content"][0].get("text", "").split():
            chunk = {"type": "text-delta", "index": 0, "text": f"{word} "}
            send(method="dsh/plugin/chunk", params={"streamId": params["streamId"], "chunk": chunk})
        send(id=request["id"], result=None)
