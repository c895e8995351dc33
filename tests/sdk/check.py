"""Checks dsh's requests, and the scripted model's streams, against the providers' own SDKs.

Usage: check.py FOLDER, where FOLDER holds `dsh` and `scripted-model`.
"""

import base64
import json
import os
import subprocess
import sys
import tempfile
import unittest
import urllib.request
from pathlib import Path
from typing import Any

import anthropic
import jsonschema
import openai
from anthropic.types.message_create_params import MessageCreateParamsStreaming
from openai.types.chat.completion_create_params import CompletionCreateParamsStreaming
from openai.types.responses.response_create_params import ResponseCreateParamsStreaming
from pydantic import TypeAdapter

BINARIES = Path(sys.argv.pop(1)).resolve()
GIF = base64.b64decode("R0lGODlhAQABAIAAAAAAAP///ywAAAAAAQABAAACAkQBADs=")
CALL = {"name": "read", "arguments": {"file_path": "a.txt"}}
REPLY = {"reasoning": ["Look ", "first"], "text": ["Read", "ing."], "calls": [CALL]}
TASK: list[dict[str, Any]] = [
    REPLY,
    {
        "calls": [
            {"name": "read_image", "arguments": {"file_path": "a.gif"}},
            {"name": "read", "arguments": "{broken"},
        ]
    },
    {"text": ["Done."]},
]
# Routes that are left at their defaults, and one that speaks OpenAI's own Chat Completions.
PATCH = """
- insert:
    - id: plain
      name: llm-route
      config:
        dialect: openai
        baseUrl: {$env: OPENAI_BASE_URL}
        model: gpt
        priority: 100
        defaults: {images: true, maxOutputTokens: 999, efforts: [low], effort: low}
"""


def strict_schema(params: object) -> dict[str, Any]:
    """The JSON Schema of an SDK's request type, in which no unknown field is allowed."""
    schema: dict[str, Any] = TypeAdapter[Any](params).json_schema()
    for definition in [schema, *schema["$defs"].values()]:
        if "properties" in definition:
            definition["additionalProperties"] = False
    return schema


class Scripted(unittest.TestCase):
    def setUp(self) -> None:
        command = [BINARIES / "scripted-model"]
        server = self.enterContext(
            subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        )
        assert server.stdin and server.stdout
        self.addCleanup(server.stdin.close)
        self.url = server.stdout.readline().strip()

    def control(self, path: str, body: object = None) -> bytes:
        data = None if body is None else json.dumps(body).encode()
        with urllib.request.urlopen(self.url + path, data) as response:
            return bytes(response.read())


class Requests(Scripted):
    def bodies(self, first: str, then: str) -> list[dict[str, Any]]:
        """What the model `then` is sent, in a session that the model `first` began."""
        folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        work = folder / "work"
        work.mkdir()
        (work / "a.txt").write_text("cat\n")
        (work / "a.gif").write_bytes(GIF)
        (folder / "cordis.patch.yml").write_text(PATCH)
        environment = {"PATH": os.environ["PATH"], "HOME": str(folder), "DSH_HOME": str(folder)}
        for name in ["DEEPSEEK", "ANTHROPIC", "OPENAI"]:
            environment |= {f"{name}_BASE_URL": self.url, f"{name}_API_KEY": "sk-scripted"}

        def dsh(*arguments: str) -> str:
            command = [str(BINARIES / "dsh"), *arguments]
            done = subprocess.run(
                command, cwd=work, env=environment, capture_output=True, text=True, check=False
            )
            self.assertEqual(done.returncode, 0, done.stderr)
            return done.stdout

        self.control("/script", TASK * 2)
        dsh("--profile", "headless", "--model", first, "Look around")
        [log] = folder.rglob("*.jsonl")
        session = json.loads(log.read_text().splitlines()[0])["id"]
        dsh("--profile", "headless", "--resume", session, "--model", then, "Again")
        bodies: list[dict[str, Any]] = json.loads(self.control("/requests"))
        self.assertEqual(len(bodies), 2 * len(TASK))
        self.assertIn(base64.b64encode(GIF).decode(), json.dumps(bodies[-1]))
        return bodies[len(TASK) :]

    def check(self, bodies: list[dict[str, Any]], params: object) -> None:
        validator = jsonschema.Draft202012Validator(strict_schema(params))
        for body in bodies:
            validator.validate(body)
        self.assertFalse(validator.is_valid(bodies[0] | {"unknown": 1}))

    def test_messages(self) -> None:
        self.check(self.bodies("openai", "anthropic"), MessageCreateParamsStreaming)

    def test_responses(self) -> None:
        self.check(self.bodies("anthropic", "openai"), ResponseCreateParamsStreaming)

    def test_chat_completions(self) -> None:
        bodies = self.bodies("anthropic", "plain")
        for body in bodies:
            for message in body["messages"]:
                # OpenAI streams no reasoning here; a server that does gets its own field back.
                message.pop("reasoning_content", None)
        self.check(bodies, CompletionCreateParamsStreaming)

    def test_deepseek_adds_only_its_documented_fields(self) -> None:
        bodies = self.bodies("openai", "deepseek")
        for body in bodies:
            self.assertEqual(body.pop("thinking"), {"type": "enabled"})
            for message in body["messages"]:
                if message["role"] == "assistant":
                    self.assertIsInstance(message.pop("reasoning_content"), str)
        self.check(bodies, CompletionCreateParamsStreaming)


class Streams(Scripted):
    """Each SDK validates every event, and puts the reply together."""

    def setUp(self) -> None:
        super().setUp()
        self.control("/script", [REPLY])
        options: dict[str, Any] = {
            "base_url": self.url,
            "api_key": "sk-scripted",
            "max_retries": 0,
            "_strict_response_validation": True,
        }
        self.openai = self.enterContext(openai.OpenAI(**options))
        self.anthropic = self.enterContext(anthropic.Anthropic(**options))

    def test_chat_completions(self) -> None:
        with self.openai.chat.completions.stream(
            model="m",
            messages=[{"role": "user", "content": "Hi"}],
            tools=[{"type": "function", "function": {"name": "read"}}],
        ) as stream:
            message = stream.get_final_completion().choices[0].message
        self.assertEqual(message.content, "Reading.")
        assert message.tool_calls
        self.assertEqual(json.loads(message.tool_calls[0].function.arguments), CALL["arguments"])

    def test_messages(self) -> None:
        with self.anthropic.messages.stream(
            model="m",
            max_tokens=99,
            messages=[{"role": "user", "content": [{"type": "text", "text": "Hi"}]}],
            tools=[{"name": "read", "input_schema": {"type": "object"}}],
        ) as stream:
            thinking, text, call = stream.get_final_message().model_dump()["content"]
        self.assertEqual((thinking["thinking"], text["text"]), ("Look first", "Reading."))
        self.assertTrue(thinking["signature"])
        self.assertEqual(call["input"], CALL["arguments"])

    def test_responses(self) -> None:
        with self.openai.responses.stream(
            model="m",
            store=False,
            input=[{"role": "user", "content": "Hi"}],
            tools=[{"type": "function", "name": "read", "parameters": {}, "strict": False}],
        ) as stream:
            response = stream.get_final_response()
        kinds = [item.type for item in response.output]
        self.assertEqual(kinds, ["reasoning", "message", "function_call"])
        self.assertEqual(response.output_text, "Reading.")


if __name__ == "__main__":
    unittest.main()
