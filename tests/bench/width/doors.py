"""The ways into dsh, behind one interface that measures whatever goes through it."""

import json
import re
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

from harness.drivers.base import COMPLETED, Driver, Turn
from harness.drivers.rpc import Json
from harness.errors import require
from harness.model import Exchange
from harness.proctree import await_exit, memory_bytes, own_cpu_seconds, reset_peak
from harness.systems import Ours, OursAcp, OursWeb
from harness.trial import Chore, Trial, overheads, replies_for, verify
from width.cost import Cost


@dataclass(frozen=True)
class Done:
    """A verified turn."""

    cost: Cost
    exchanges: list[Exchange]

    @property
    def steps(self) -> list[float]:
        """The seconds that each chore took."""
        return overheads(self.exchanges)

    @property
    def bytes_sent(self) -> int:
        return sum(exchange.size for exchange in self.exchanges)

    def last_result(self) -> str:
        messages = json.loads(self.exchanges[-1].body())["messages"]
        return str([each for each in messages if each["role"] == "tool"][-1]["content"])


class Door(ABC):
    name: ClassVar[str]
    system: ClassVar[type[Ours]] = Ours

    def __init__(self, trial: Trial) -> None:
        self.trial = trial
        self.home = trial.home / self.system.data
        self.home.mkdir(parents=True)

    @abstractmethod
    def start(self, stored: str | None = None) -> Cost:
        """Moves to a new process, in a new or a stored session. The cost counts from its spawn."""

    @abstractmethod
    def prompt(self, text: str) -> tuple[Cost, Turn]:
        """Runs a turn that has been scripted."""

    @abstractmethod
    def command(self, line: str) -> Cost:
        """Runs a slash command."""

    def turn(self, chores: Sequence[Chore] = (), keep_last: int | None = None) -> Done:
        script = self.trial.model.load(replies_for(chores), keep_last=keep_last)
        cost, turn = self.prompt("Carry on.")
        return Done(cost, verify(turn, script.exchanges(), chores))

    def start_warm(self) -> None:
        """Gets past what only the first turn of a process or a session does."""
        self.start()
        self.turn()

    def configure(self, *rows: object) -> None:
        (self.home / "cordis.patch.yml").write_text(json.dumps(rows))

    def bash(self, command: str, *proofs: str) -> Chore:
        return Chore(
            [self.trial.system.shell(f"{command} && echo $((6 * 7))ok")], ["42ok", *proofs]
        )


class Server(Door):
    driver: Driver
    session: str

    @cached_property
    def handlers(self) -> dict[str, Callable[[Json], Json]]:
        """What the client serves; fill it before `start`."""
        return {}

    @property
    def pid(self) -> int:
        return self.driver.process.pid

    def start(self, stored: str | None = None) -> Cost:
        if hasattr(self, "driver"):
            self.driver.close()
        self.driver = self.trial.start(self.handlers)
        self.session = stored or self.driver.new_session()
        if stored:
            self.driver.resume(stored)
        return self._since(self.driver.spawned, 0)

    def measure(self, work: Callable[[], object]) -> Cost:
        reset_peak(self.pid)
        cpu, started = own_cpu_seconds(self.pid), time.perf_counter()
        work()
        return self._since(started, cpu)

    def prompt(self, text: str) -> tuple[Cost, Turn]:
        cost = self.measure(lambda: self.driver.prompt(self.session, text))
        return cost, self.driver.turns[self.session]

    def command(self, line: str) -> Cost:
        return self.measure(lambda: self.driver.command(self.session, line))

    def request(self, method: str, params: Json) -> tuple[Cost, Json]:
        result: Json = {}
        return self.measure(lambda: result.update(self.driver.rpc.call(method, params))), result

    def _since(self, started: float, cpu: float) -> Cost:
        wall = time.perf_counter() - started
        return Cost(wall, own_cpu_seconds(self.pid) - cpu, memory_bytes(self.pid, "VmHWM"))


class Native(Server):
    """Speaks dsh's own protocol."""

    def call(self, method: str, **params: object) -> tuple[Cost, Json]:
        return self.request(method, {"sessionId": self.session, **params})


class Stdio(Native):
    name = "stdio"


class Web(Native):
    name = "websocket"
    system = OursWeb


class Acp(Server):
    name = "acp"
    system = OursAcp


class OneShot(Door):
    """Each cost is that of a whole process, which resumes the session of the one before."""

    name = "one-shot"
    _session: str | None = None

    def start(self, stored: str | None = None) -> Cost:
        self._session = stored
        return self.turn().cost

    def prompt(self, text: str) -> tuple[Cost, Turn]:
        turn = Turn()
        cost = self.command(text)
        turn.add_text(self.trial.printed().removesuffix("\n"))
        turn.end(COMPLETED)
        return cost, turn

    def command(self, line: str) -> Cost:
        cost = self.run(*(["--resume", self._session] if self._session else []), line)
        if not self._session:
            progress = (self.trial.root / "stderr.log").read_text()
            self._session = re.findall(r"^session (\S+)", progress, re.MULTILINE)[-1]
        return cost

    def run(self, *arguments: str) -> Cost:
        started = time.perf_counter()
        process = self.trial.spawn(*arguments)
        peak = await_exit(process)
        cost = Cost(time.perf_counter() - started, own_cpu_seconds(process.pid), peak or None)
        require(process.wait() == 0, f"dsh {arguments[-1]} exited with {process.returncode}")
        return cost


NATIVE: list[type[Native]] = [Stdio, Web]
SERVERS: list[type[Server]] = [*NATIVE, Acp]
EVERY: list[type[Door]] = [*SERVERS, OneShot]
