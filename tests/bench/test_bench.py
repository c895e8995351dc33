"""Tests of the harness itself; they need no peer. `tests/run python` runs them."""

import http.client
import json
import os
import tempfile
import time
import unittest
from pathlib import Path
from typing import get_args

from harness.drivers.base import COMPLETED, Turn
from harness.drivers.rpc import Connection
from harness.drivers.transport import Headers, Lines
from harness.errors import Failure
from harness.model import PATHS, Api, Exchange, Model
from harness.script import Reply, ToolCall, say
from harness.trial import DONE, Chore, open_trial, verify, wait_until
from peers.prompt_view import PromptView
from width import cost, doors, turns

TOOLS = [{"name": "read"}]


def post(model: Model, **request: object) -> bytes:
    connection = http.client.HTTPConnection(model.url.removeprefix("http://"))
    try:
        connection.request("POST", PATHS[model.api], json.dumps(request))
        return connection.getresponse().read()
    finally:
        connection.close()


def view(*messages: str) -> PromptView:
    request = {"tools": TOOLS, "messages": [{"role": "user", "content": m} for m in messages]}
    return PromptView.parse(json.dumps(request).encode())


class ModelTest(unittest.TestCase):
    def test_side_requests_do_not_consume_the_script(self) -> None:
        for api in get_args(Api):
            with self.subTest(api), Model(api) as model:
                script = model.load([say("scripted")])
                self.assertNotIn(b"scripted", post(model, prompt='quoted "tools": [{'))
                self.assertIn(b"scripted", post(model, tools=TOOLS))
                self.assertEqual((len(script.exchanges()), model.side_requests()), (1, 1))

    def test_lanes_select_scripts(self) -> None:
        with Model("chat") as model:
            model.load([say("general")])
            model.load([say("special")], lane="lane-1")
            model.load([say("other")], lane="lane-10")
            self.assertIn(b"special", post(model, tools=TOOLS, prompt="lane-1"))
            self.assertIn(b"general", post(model, tools=TOOLS))

    def test_a_cut_reply_stops_inside_the_arguments(self) -> None:
        call = ToolCall("read", {"path": f"HEAD{'-' * 40}TAIL"})
        for api in get_args(Api):
            with self.subTest(api), Model(api) as model:
                model.load([Reply(calls=[call], fault="cut"), Reply(calls=[call], fault="reset")])
                body = post(model, tools=TOOLS)
                self.assertIn(b"HEAD", body)
                self.assertNotIn(b"TAIL", body)
                self.assertRaises(http.client.IncompleteRead, post, model, tools=TOOLS)

    def test_times_are_on_our_clock_and_the_end_of_a_request_is_kept(self) -> None:
        with Model("chat") as model:
            script = model.load([say("scripted")], keep_last=5)
            before = time.perf_counter()
            post(model, tools=TOOLS, prompt="the end")
            (exchange,) = script.exchanges()
            times = [before, exchange.arrived, exchange.answered, time.perf_counter()]
            self.assertEqual(times, sorted(times))
            self.assertEqual((exchange.body(), exchange.hung_up), (b'end"}', False))

    def test_a_client_that_leaves_is_noticed(self) -> None:
        with Model("chat") as model:
            script = model.load([Reply(text=["slowly"] * 1000, pauseMs=100)])
            connection = http.client.HTTPConnection(model.url.removeprefix("http://"))
            connection.request("POST", PATHS["chat"], json.dumps({"tools": TOOLS}))
            connection.getresponse()
            connection.close()
            self.assertTrue(wait_until(lambda: script.exchanges()[0].hung_up, timeout=60))


class WidthTest(unittest.TestCase):
    def test_a_workload_runs_through_each_door(self) -> None:
        for door in doors.EVERY:
            with (
                self.subTest(door.name),
                tempfile.TemporaryDirectory() as scratch,
                open_trial(door.system(), Path(scratch), "test") as trial,
            ):
                (sample,) = turns.streamed_write.run(door(trial), 1)
                self.assertEqual((trial.workspace / "written.rs").stat().st_size, 1000)
                self.assertTrue(sample.cost.cpu)

    def test_only_growth_beyond_the_input_is_flagged(self) -> None:
        def flagged(large: cost.Sample) -> list[str]:
            every = cost.growths(cost.Sample("", cost.Cost(1, 1, 1e6), input=1), large)
            return [each.name for each in every if each and each.is_too_fast]

        linear, square = cost.Cost(10, 10, 1e7), cost.Cost(10, 100, 1e7)
        self.assertEqual(flagged(cost.Sample("", linear)), [])
        self.assertEqual(flagged(cost.Sample("", square)), ["CPU"])
        self.assertEqual(flagged(cost.Sample("", square, input=100)), [])
        self.assertEqual(flagged(cost.Sample("", linear, bounded=True)), ["memory"])


class ChecksTest(unittest.TestCase):
    def test_a_result_that_misses_the_model_fails(self) -> None:
        turn = Turn()
        turn.add_text(DONE)
        turn.end(COMPLETED)
        chores = [Chore([ToolCall("read", {})], ["proof"])]
        verify(turn, [Exchange(lambda: b""), Exchange(lambda: b"the proof")], chores)
        with self.assertRaises(Failure):
            verify(turn, [Exchange(lambda: b""), Exchange(lambda: b"an error")], chores)

    def test_only_appending_extends_a_prompt(self) -> None:
        self.assertTrue(view("a", "b").extends(view("a")))
        self.assertFalse(view("a").extends(view("a")))
        self.assertFalse(view("changed", "b").extends(view("a")))


class ConnectionTest(unittest.TestCase):
    def test_round_trip_in_each_framing(self) -> None:
        for framing in (Lines, Headers):
            with self.subTest(framing.__name__):
                reader, writer = os.pipe()  # The connection talks to itself.
                connection = Connection(
                    framing(os.fdopen(reader, "rb"), os.fdopen(writer, "wb")),
                    on_notification=lambda method, params: None,
                    on_request=lambda method, params: params if method == "echo" else None,
                    on_close=lambda reason: None,
                )
                self.assertEqual(connection.call("echo", {"text": "é\n"}), {"text": "é\n"})
                self.assertRaises(Failure, connection.call, "unknown", {})
                connection.close()
