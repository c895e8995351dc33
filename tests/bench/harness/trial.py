"""One run of one workload on one system: its folders, its model and its servers."""

import os
import random
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

from harness.drivers.base import COMPLETED, Driver, Turn
from harness.drivers.rpc import Json
from harness.errors import Failure, require
from harness.model import Exchange, Model
from harness.script import Reply, ToolCall, say
from harness.systems import System

MS = 1000
MB = 1_000_000
DONE = "All done."


@dataclass(frozen=True)
class Chore:
    """The tool calls of one step, and strings that only their results can bring to the model."""

    calls: Sequence[ToolCall]
    proofs: Sequence[str]

    def is_reported_in(self, exchange: Exchange) -> bool:
        return all(proof.encode() in exchange.body() for proof in self.proofs)


class Trial:
    def __init__(self, system: System, root: Path, model: Model, cleanup: ExitStack) -> None:
        self.system, self.root, self.model = system, root, model
        self.home, self.workspace, temp = root / "home", root / "workspace", root / "tmp"
        for folder in (self.home, self.workspace, temp):
            folder.mkdir()
        # Built from nothing, so that no setting or key of the user's reaches a system.
        self._env = {
            "PATH": os.defpath,
            "LANG": "C.UTF-8",
            "HOME": str(self.home),
            "TMPDIR": str(temp),
            **system.configure(self.home, model.url),
        }
        self._cleanup = cleanup
        self._stderr = cleanup.enter_context((root / "stderr.log").open("wb"))

    def start(self, handlers: Mapping[str, Callable[[Json], Json]] | None = None) -> Driver:
        """Spawns and initializes a server, which is closed with the trial at the latest."""
        argv = [str(self.system.executable), *self.system.server_args]
        driver = self.system.driver(argv, self._env, self.workspace, self._stderr)
        self._cleanup.callback(driver.close)
        driver.handlers.update(handlers or {})
        driver.initialize()
        return driver

    def start_warm(self) -> tuple[Driver, str]:
        """A server and a session in it that has already been through one turn."""
        driver = self.start()
        session = driver.new_session()
        self.work(driver, session)
        return driver, session

    def prime_home(self) -> None:
        """Gets done what a system does only the first time that it runs."""
        self.start_warm()[0].close()

    def spawn(self, *arguments: str) -> subprocess.Popen[bytes]:
        """Starts the system's command, whose output `printed` returns."""
        with (self.root / "stdout.log").open("wb") as stdout:
            return subprocess.Popen(
                [self.system.executable, *arguments],
                env=self._env,
                cwd=self.workspace,
                stdin=subprocess.DEVNULL,
                stdout=stdout,
                stderr=self._stderr,
            )

    def printed(self) -> str:
        return (self.root / "stdout.log").read_text()

    def work(
        self, driver: Driver, session: str, chores: Sequence[Chore] = ()
    ) -> tuple[Turn, list[Exchange]]:
        """Runs and verifies a turn of one step per chore and a closing answer."""
        script = self.model.load(replies_for(chores))
        turn = driver.prompt(session, "Carry on.")
        return turn, verify(turn, script.exchanges(), chores)

    def reads(self, count: int, label: str = "file", lines: int = 64) -> list[Chore]:
        """Writes `count` different files of 64-byte lines; the chores read them."""
        chores = []
        for index in range(count):
            name = f"{label}-{index:03d}"
            noise = random.Random(name)
            text = [noise.randbytes(32).hex()[:63] for _ in range(lines)]
            path = self.workspace / f"{name}.txt"
            path.write_text("".join(f"{line}\n" for line in text))
            chores.append(Chore([self.system.read(path)], [text[0], text[lines // 2], text[-1]]))
        return chores

    def echoes(self, count: int) -> list[Chore]:
        """Shell commands whose output does not occur in their own text."""
        return [
            Chore([self.system.shell(f"echo ran-$((7000 + {index}))")], [f"ran-{7000 + index}"])
            for index in range(count)
        ]


class Crowd:
    """Sessions of 20 reads each, which run at once in one process."""

    def __init__(self, trial: Trial, count: int) -> None:
        lanes = [f"lane-{index:02d}" for index in range(count)]
        self._chores = {lane: trial.reads(20, lane) for lane in lanes}
        self._scripts = {
            lane: trial.model.load(replies_for(chores), lane)
            for lane, chores in self._chores.items()
        }
        self._turns: dict[str, Turn] = {}

    def run(self, driver: Driver) -> float:
        """Returns the seconds until the last has ended."""
        started = time.perf_counter()
        sessions = {lane: driver.new_session() for lane in self._chores}
        self._turns = {lane: driver.begin(sessions[lane], f"Do {lane}.") for lane in sessions}
        for turn in self._turns.values():
            turn.wait()
        return max(turn.ended for turn in self._turns.values()) - started

    def verify(self) -> None:
        for lane, chores in self._chores.items():
            verify(self._turns[lane], self._scripts[lane].exchanges(), chores)


@contextmanager
def open_trial(system: System, scratch: Path, name: str, keep: bool = False) -> Iterator[Trial]:
    """A trial in a new folder under `scratch`, which stays if the trial fails."""
    root = Path(tempfile.mkdtemp(prefix=f"{name}-", dir=scratch)).resolve()
    try:
        with Model(system.api) as model, ExitStack() as cleanup:
            yield Trial(system, root, model, cleanup)
    except (Failure, subprocess.SubprocessError) as failure:
        keep = True
        print(f"FAILED: {failure} (files kept in {root})", file=sys.stderr)
        raise Failure(failure) from failure
    finally:
        if not keep:
            shutil.rmtree(root, ignore_errors=True)


def replies_for(chores: Sequence[Chore]) -> list[Reply]:
    return [*(Reply(calls=chore.calls) for chore in chores), say(DONE)]


def verify(turn: Turn, exchanges: list[Exchange], chores: Sequence[Chore]) -> list[Exchange]:
    """Fails unless each result reached the model at once and the answer reached the client."""
    require(turn.outcome == COMPLETED, f"the turn ended with: {turn.outcome}")
    expected = len(chores) + 1
    require(len(exchanges) == expected, f"{len(exchanges)} model requests, not {expected}")
    for step, (chore, exchange) in enumerate(zip(chores, exchanges[1:], strict=True), start=1):
        require(chore.is_reported_in(exchange), f"the result of step {step} missed the model")
    require(turn.text == DONE, f"the client received {turn.text[:80]!r}")
    return exchanges


def overheads(exchanges: Sequence[Exchange]) -> list[float]:
    """For each step, the time from the model's answer to the next request."""
    return [later.arrived - earlier.answered for earlier, later in pairwise(exchanges)]


def wait_until(condition: Callable[[], object], timeout: float = 30.0) -> bool:
    deadline = time.monotonic() + timeout
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.005)
    return True
