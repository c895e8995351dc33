"""This project's own protocol; see docs/protocol.md."""

from typing import IO
from urllib.parse import urlsplit

from harness.drivers.base import CANCELLED, COMPLETED, Driver
from harness.drivers.rpc import Json
from harness.drivers.transport import Headers, Transport, WebSocket
from harness.errors import require

_OUTCOMES = {"completed": COMPLETED, "aborted": CANCELLED}


class OursDriver(Driver):
    def connect(self, stdout: IO[bytes], stdin: IO[bytes]) -> Transport:
        return Headers(stdout, stdin)

    def initialize(self) -> None:
        # As our editors do. dsh then prepares for a person, as by listing files for `@`.
        ours = {"version": 1, "approvals": True, "buffers": "dsh/buffer/edit" in self.handlers}
        capabilities = {"experimental": {"dsh": ours}}
        root = self.workspace.as_uri()
        self.rpc.call("initialize", {"capabilities": capabilities, "rootUri": root})
        self.rpc.notify("initialized", {})

    def new_session(self) -> str:
        return str(self.rpc.call("dsh/session/new", {"cwd": str(self.workspace)})["sessionId"])

    def resume(self, session: str) -> None:
        self.rpc.call("dsh/session/open", {"sessionId": session})

    def send_prompt(self, session: str, text: str) -> None:
        self.rpc.call("dsh/agent/send", {"sessionId": session, "content": text})

    def command(self, session: str, line: str) -> None:
        result = self.rpc.call("dsh/command/run", {"sessionId": session, "line": line})
        require(result["ok"], f"{line} failed: {result['text']}")

    def close_session(self, session: str) -> None:
        self.rpc.call("dsh/session/close", {"sessionId": session})

    def cancel(self, session: str) -> None:
        self.rpc.request("dsh/agent/cancel", {"sessionId": session})

    def on_notification(self, method: str, params: Json) -> None:
        if method != "dsh/session/event" or not (turn := self.turns.get(params["sessionId"])):
            return
        for event in params["events"]:
            data = event["data"]
            if event["type"] == "assistant/chunk" and data["chunk"]["type"] == "text-delta":
                turn.add_text(data["chunk"]["text"])
            elif event["type"] == "turn/end":
                turn.end(_OUTCOMES.get(data["reason"]["kind"], str(data["reason"])))


class OursWebDriver(OursDriver):
    def connect(self, stdout: IO[bytes], stdin: IO[bytes]) -> Transport:
        stdin.close()
        with stdout:
            link = urlsplit(stdout.readline().decode().removeprefix("dsh is at ").strip())
        require(link.netloc, "the server printed no link")
        return WebSocket(f"ws://{link.netloc}/rpc?{link.query or link.fragment}")

    def close(self, grace: float = 5.0) -> None:
        self.process.terminate()  # It outlives its clients.
        super().close(grace)
