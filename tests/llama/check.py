"""Runs dsh against llama.cpp. It checks the wire, not the answers: the model is tiny.

Usage: check.py DSH LLAMA_SERVER MODEL
"""

import json
import os
import socket
import subprocess
import sys
import tempfile
import time
import unittest
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

DSH, SERVER, MODEL = (str(Path(sys.argv.pop(1)).resolve()) for _ in range(3))
WINDOW = 4096
Event = dict[str, Any]


@contextmanager
def running(command: list[str], **options: Any) -> Iterator[subprocess.Popen[bytes]]:
    with subprocess.Popen(command, **options) as process:
        try:
            yield process
        finally:
            process.terminate()


def first(events: Iterator[Event], kind: str) -> Any:
    """The data of the next event of this type. The turn must not end before it."""
    for event in events:
        if event["type"] == kind:
            return event["data"]
        assert event["type"] != "turn/end", event
    raise AssertionError(f"no {kind} came")


class RealModel(unittest.TestCase):
    url: str

    @classmethod
    def setUpClass(cls) -> None:
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        cls.url = f"http://127.0.0.1:{port}"
        # The model's own template has no tools.
        template = str(Path(__file__).with_name("tools.jinja"))
        command = [SERVER, "-m", MODEL, "--alias", "smollm2", "-c", str(WINDOW), "-np", "1"]
        command += ["-t", "1", "--port", str(port), "--jinja", "--chat-template-file", template]
        server = cls.enterClassContext(running([*command, "--log-disable"]))
        while server.poll() is None:
            with suppress(OSError), urllib.request.urlopen(f"{cls.url}/health"):
                return
            time.sleep(0.2)
        raise AssertionError("llama-server did not start")

    def events(self, task: str, **body: object) -> Iterator[Event]:
        home = Path(self.enterContext(tempfile.TemporaryDirectory()))
        work = home / "work"
        work.mkdir()
        (work / "notes.txt").write_text("The cat is asleep.\n")
        route = {"model": "smollm2", "extraBody": {"temperature": 0, "max_tokens": 100, **body}}
        (home / "settings.yaml").write_text(json.dumps({"llama-cpp": route}))
        # The model reads about a hundred tokens a second, so it gets few tools.
        rows = ["bash", "jobs", "search", "ask-user", "read-image", "terminal", "lsp"]
        patch = [{"id": f"tool-{row}", "disabled": True} for row in rows]
        (home / "cordis.patch.yml").write_text(json.dumps(patch))
        environment = {"PATH": os.environ["PATH"], "HOME": str(home), "DSH_HOME": str(home)}
        environment["LLAMA_CPP_BASE_URL"] = f"{self.url}/v1"
        command = [DSH, "--profile", "headless", "--json", task]
        dsh = self.enterContext(running(command, cwd=work, env=environment, stdout=subprocess.PIPE))
        assert dsh.stdout
        return map(json.loads, dsh.stdout)

    def test_text_is_streamed(self) -> None:
        events = self.events("Say hello in one sentence.", tool_choice="none")
        deltas = [first(events, "assistant/chunk")["chunk"] for _ in range(2)]
        reply = first(events, "assistant/message")
        text = reply["message"]["content"][0]["text"]
        print(f"\nIt said {text!r} for {reply['usage']}")
        self.assertTrue(text.startswith(deltas[0]["text"] + deltas[1]["text"]))
        self.assertGreater(reply["usage"]["outputTokens"], 1)

    def test_a_call_runs_and_its_result_is_taken(self) -> None:
        example = '{"name": "read", "arguments": {"file_path": "notes.txt"}}'
        task = f"Repeat this exactly:\n<tool_call>\n{example}\n</tool_call>"
        events = self.events(task, tool_choice="required", parallel_tool_calls=False)
        call = first(events, "tool/call")
        result = first(events, "tool/result")["message"]["content"][0]
        print(f"\nIt called {call['name']} {call['arguments']} and got {result['content']}")
        self.assertIsInstance(json.loads(call["arguments"]), dict)
        self.assertEqual(result["toolCallId"], call["callId"])
        self.assertGreater(first(events, "assistant/message")["usage"]["cacheReadTokens"], 0)

    def test_an_overflow_is_recognized(self) -> None:
        end = first(self.events("word " * 2 * WINDOW), "turn/end")
        self.assertEqual(end["reason"]["error"]["code"], "CONTEXT_WINDOW_EXCEEDED")

    def test_the_model_and_its_window_are_listed(self) -> None:
        with urllib.request.urlopen(f"{self.url}/v1/models") as response:
            [model] = json.load(response)["data"]
        self.assertEqual(model["meta"]["n_ctx"], WINDOW)
        done = first(self.events("/model llama-cpp"), "command/done")
        self.assertIn("llama-cpp/smollm2", done["text"])


if __name__ == "__main__":
    unittest.main()
