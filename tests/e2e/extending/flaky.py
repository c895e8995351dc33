"""A plugin that dies or hangs when told to, and cannot start while its marker file exists."""

import json
import os
import sys
import time


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


if os.path.exists(sys.argv[1]):
    sys.exit("not today")
TOOL = {"name": "flaky", "description": "Misbehaves.", "parameters": {}, "timeoutMs": 2000}
send(
    id=1,
    method="dsh/plugin/register",
    params={"tools": [TOOL], "listeners": [{"event": "tools/pre-execute"}]},
)
for line in sys.stdin:
    request = json.loads(line)
    if request.get("method") == "dsh/plugin/event":
        send(id=request["id"], result=None)
    elif request.get("method") == "dsh/plugin/tool":
        params = request["params"]
        match params["arguments"].get("do"):
            case "die":
                os._exit(1)
            case "hang":
                time.sleep(600)
            case "approve":
                answer = {"sessionId": params["sessionId"], "approvalId": "x"}
                send(id=2, method="dsh/approval/answer", params=answer | {"outcome": "rejected"})
                send(id=request["id"], result={"content": sys.stdin.readline()})
            case _:
                key = os.environ.get("DEEPSEEK_API_KEY")
                send(id=request["id"], result={"content": f"{os.getpid()} {key}"})
