"""Runs the project's scripted model in its timed mode; see `tests/model/src/timed.rs`.

with Model("chat") as model:
    script = model.load([Reply(text=["Hel", "lo"])])
    ...  # point a client at model.url
    script.exchanges()[0].body()
"""

import http.client
import json
import os
import subprocess
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Literal, Self

from harness.errors import require
from harness.script import Step

Api = Literal["chat", "messages", "responses"]

PATHS: dict[Api, str] = {
    "chat": "/chat/completions",
    "messages": "/v1/messages",
    "responses": "/responses",
}
EXECUTABLE = Path(os.environ.get("DSH_MODEL_BIN", "target/release/scripted-model")).resolve()


@dataclass(frozen=True)
class Exchange:
    """One request and the progress of its answer. Times compare with `time.perf_counter`."""

    body: Callable[[], bytes]
    arrived: float = 0.0
    answered: float = 0.0
    size: int = 0
    writes: int = 0
    hung_up: bool = False


class Model:
    def __init__(self, api: Api) -> None:
        self.api = api
        pipe = subprocess.PIPE
        self._process = subprocess.Popen([EXECUTABLE, "--timed"], stdin=pipe, stdout=pipe)
        assert self._process.stdout
        self.url = self._process.stdout.readline().decode().strip()
        require(self.url, f"{EXECUTABLE} did not start")
        self._control = http.client.HTTPConnection(self.url.removeprefix("http://"))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._control.close()
        self._process.communicate()

    def load(
        self, steps: Sequence[Step], lane: str | None = None, keep_last: int | None = None
    ) -> "Script":
        """Replaces the script of a lane, such as `lane-7`, which a prompt chooses by naming it.

        With `keep_last`, only that many bytes of each request's end can be asked for.
        """
        load = {"path": PATHS[self.api], "replies": steps, "lane": lane, "keepLast": keep_last}
        number = int(self.ask("/scripts", json.dumps(load, default=vars).encode()))
        return Script(self, f"/scripts/{number}")

    def side_requests(self) -> int:
        """How many requests offered no tools, as one for a title does."""
        return int(self.ask("/side-requests"))

    def ask(self, path: str, body: bytes | None = None) -> bytes:
        self._control.request("POST" if body else "GET", path, body)
        response = self._control.getresponse()
        answer = response.read()
        require(response.status == 200, f"the model refused {path}: {answer[:200]!r}")
        return answer


@dataclass(frozen=True)
class Script:
    model: Model
    path: str

    def exchanges(self) -> list[Exchange]:
        """The requests that it has served so far."""
        records = enumerate(json.loads(self.model.ask(self.path)))
        return [
            Exchange(cache(partial(self.model.ask, f"{self.path}/{index}")), **record)
            for index, record in records
        ]
