"""Many sessions, long sessions and reloads."""

import math
import time
from collections.abc import Iterator

from harness.errors import require
from harness.trial import MS, Crowd
from width import logs
from width.cost import Cost, Sample
from width.doors import EVERY, SERVERS, Acp, Door, Native, OneShot, Server
from width.workload import RUNS, Workloads, workload

_PAGE = 50
_LIST_GOAL = 0.05
_OPEN_GOAL = 0.150


def idle(door: Server, seconds: int) -> Sample:
    time.sleep(0.5)  # What the last turn began, such as its title, is not idling.
    cost = door.measure(lambda: time.sleep(seconds))
    return Sample(f"Idle for {seconds} s", cost, missed="no CPU" if (cost.cpu or 0) > 0.002 else "")


@workload(SERVERS, 1000, "sessions")
def idle_sessions(door: Server, count: int) -> Iterator[Sample]:
    door.start_warm()
    sessions: list[str] = []
    opening = (door.driver.new_session() for _ in range(count))
    yield Sample("Opening them", door.measure(lambda: sessions.extend(opening)))
    require(len(set(sessions)) == count, "the sessions are not distinct")
    turns = (door.trial.work(door.driver, session) for session in sessions)
    yield Sample("A short turn in each", door.measure(lambda: list(turns)))
    yield idle(door, 2)
    yield Sample("Reloading one row", _reload(door, rows=1, changed=1))
    yield Sample("Closing them", door.measure(lambda: [*map(door.driver.close_session, sessions)]))


@workload(SERVERS, 320, "sessions")
def running_sessions(door: Server, count: int) -> Iterator[Sample]:
    door.start_warm()
    crowd = Crowd(door.trial, count)
    yield Sample("20 reads in each, all at once", door.measure(lambda: crowd.run(door.driver)))
    crowd.verify()


@workload(SERVERS, 500, "rows")
def reload(door: Server, rows: int) -> Iterator[Sample]:
    door.start_warm()
    yield Sample("One has changed", _reload(door, rows, changed=1))
    yield Sample("All have changed", _reload(door, rows, changed=rows))


def _reload(door: Server, rows: int, changed: int) -> Cost:
    def to(version: int) -> Cost:
        texts = [f"Rule {row}, version {version if row < changed else 0}." for row in range(rows)]
        sections = [
            {"id": f"rule-{row}", "name": "prompt-section", "config": {"text": text}}
            for row, text in enumerate(texts)
        ]
        door.configure({"insert": sections})
        cost = door.command("/reload")
        request = door.turn().exchanges[0].body().decode()
        require(all(text in request for text in texts), "the model did not get the new rows")
        return cost

    to(0)
    return Cost.median(map(to, range(1, RUNS + 1)))


@workload(EVERY, 10_000, "stored sessions")
def stored_sessions(door: Door, count: int) -> Iterator[Sample]:
    for number in range(count):
        folder = door.trial.workspace / f"project-{number // 10}"
        logs.store(door.home, f"s{number}x", folder, events=40, chunks=5)
    door.trial.workspace /= "project-7"
    door.trial.workspace.mkdir()

    def listing(expected: int, **filters: str | int) -> Cost:
        cost, found = _list(door, filters)
        require(found == expected, f"{found} sessions were listed, not {expected}")
        return cost

    def typical(expected: int, **filters: str | int) -> Cost:
        return Cost.median(listing(expected, **filters) for _ in range(3))

    def judged(case: str, cost: Cost) -> Sample:
        return Sample(case, cost, missed=f"{_LIST_GOAL * MS:.0f} ms" * (cost.wall > _LIST_GOAL))

    yield judged("The first page, with no index", listing(_PAGE))
    yield judged("The first page", typical(_PAGE))
    yield judged("The ten of one folder", typical(10, cwd=str(door.trial.workspace)))
    if not isinstance(door, Acp):
        (door.home / "sessions" / "index.json").unlink(missing_ok=True)
        yield Sample("All, with no index", listing(count, limit=count))
        yield judged("All", typical(count, limit=count))
        yield Sample("A search with one match", typical(1, query="parser s7x"))
    door.start_warm()
    done = door.turn(door.trial.echoes(10))
    yield Sample(
        "Ten commands in a new session", done.cost, f"{done.steps[-1] * MS:.0f} ms for the last"
    )


def _list(door: Door, filters: dict[str, str | int]) -> tuple[Cost, int]:
    """Asks a new process, and counts the answer."""
    if isinstance(door, Server):
        door.start()
        method = "dsh/session/list" if isinstance(door, Native) else "session/list"
        cost, page = door.request(method, filters)
        return cost, len(page["sessions"])
    assert isinstance(door, OneShot)
    options = [f"--limit={filters.get('limit', _PAGE)}", *(["--here"] * ("cwd" in filters))]
    cost = door.run("sessions", "list", "--json", *options, *str(filters.get("query", "")).split())
    return cost, len(door.trial.printed().splitlines())


@workload(EVERY, 100_000, "events")
def long_session(door: Door, events: int) -> Iterator[Sample]:
    # Uncompacted, the dense history is six times the largest window, and would be summarized.
    door.configure({"id": "compaction", "config": {"automatic": False}})
    # A one-shot run cannot resume without taking a turn too.
    goal = math.inf if isinstance(door, OneShot) else _OPEN_GOAL
    shapes = (("streamed", 45, False), ("compacted", 0, True), ("dense", 0, False))
    for name, chunks, compacts in shapes:
        logs.store(door.home, name, door.trial.workspace, events, chunks, compacts)
        shape = f"{chunks + 5} events a step{', compacted' * compacts}"
        cost = Cost.median(door.start(name) for _ in range(RUNS))
        missed = f"{_OPEN_GOAL * MS:.0f} ms" if cost.wall > goal else ""
        yield Sample(f"Resuming from spawn, at {shape}", cost, missed=missed)
        done = door.turn()
        kept = done.exchanges[0].body().count(logs.PROSE.encode())
        least = 0 if compacts else 0.9 * events / (chunks + 5)
        require(kept > least, f"the model got only {kept} steps")
        yield Sample(f"The next turn, at {shape}", done.cost)


ALL: Workloads = [idle_sessions, running_sessions, reload, stored_sessions, long_session]
