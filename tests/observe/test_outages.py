"""Whole outages over real sockets. The page, the metrics and the routing must tell the same story, and soon."""

import asyncio
import itertools
from contextlib import suppress

import pytest

from streamward.demo.script import HANG, Reply, error, stream
from streamward.wire import sse
from support.processes import gated, until
from support.simulation import ask, chat
from support.tellers import TELLERS, Said
from support.watching import Watcher

WITHIN = 5
HI = chat.answer("Hi")
THINKING = TELLERS["messages"].events(Said(reasoning="Hmm.", text="Hi"))[:2]
ANSWERS = {"/chat/completions": HI, "/messages": stream(TELLERS["messages"].events(Said(text="Hi")))}


def only_pings(_):
    return Reply(itertools.chain(THINKING, itertools.cycle([0.02, sse.encode({"type": "ping"}, "ping")])))


class Site:
    """A proxy with a main upstream and a spare, as its clients and its operators see it."""

    def __init__(self, watcher, http, main, spare):
        self.watcher, self._http, self.main, self.spare = watcher, http, main, spare
        self.path, self._numbers, self.turns = "/chat/completions", itertools.count(), []

    async def turn(self):
        request = ask(f"Question {next(self._numbers)}", max_tokens=999)
        async with self._http.post(self.watcher.server.base_url + self.path, json=request) as response:
            return response.status, await response.read()

    async def served(self):
        """Starts a turn, and waits until the spare has it. Returns whether `main` was tried on the way."""
        tried, handed_over = len(self.main.requests), len(self.spare.requests)
        self.turns.append(asyncio.create_task(self.turn()))
        await until(lambda: len(self.spare.requests) > handed_over)
        return len(self.main.requests) > tried

    async def main_as_shown(self):
        """What the page says of `main`, once it is checked that the metrics say the same."""
        targets = (await self.watcher.json("/streamward/status"))["targets"]
        [shown], metrics = [one for one in targets if one["upstream"] == "main"], await self.watcher.scrape()
        gauges = [metrics.sum(f"streamward_target_{name}", upstream="main") for name in ("up", "failing")]
        assert gauges == [shown["state"] != "down", shown["state"] in ("failing", "down")]
        results = metrics.by("streamward_attempts_total", "upstream", "result")
        assert all(results[f"main {result}"] == count for result, count in shown["faults"].items())
        return shown


@pytest.fixture
def start_site(provider, spare, http, start_proxy, stack):
    async def start(**settings):
        upstreams = {"main": {"url": provider.url, "api_key_env": "KEY"}, "spare": spare.url}
        retry = {"attempts": 1, "skip_after": 2, "skip_for": 60} | settings.pop("retry", {})
        server = await start_proxy({"KEY": "main-key"}, upstreams=upstreams, retry=retry, **settings)
        site = Site(Watcher(http, server), http, provider, spare)
        stack.callback(lambda: [turn.cancel() for turn in site.turns])
        return site

    return start


@pytest.mark.parametrize(
    ("fault", "cause", "path"),
    [
        (error(503, "Overloaded."), "overloaded", "/chat/completions"),
        (error(402, "Insufficient Balance"), "billing", "/chat/completions"),
        (Reply([], delay=600), "timeout", "/chat/completions"),
        (stream(chat.opening(), HANG), "timeout", "/chat/completions"),
        (only_pings, "timeout", "/messages"),
    ],
    ids=["503s", "out of credit", "no headers", "no output", "only pings"],
)
async def test_an_outage_shows_everywhere_while_the_spares_answers_are_still_open(fault, cause, path, start_site):
    site, end = await start_site(timeouts={"first_output": 0.25, "idle": 0.25}), asyncio.Event()
    site.path, events = path, ANSWERS[path].steps
    site.main.play(ANSWERS[path])
    await site.turn()
    assert (await site.main_as_shown())["state"] == "up"

    site.main.play(fault)
    site.spare.play(lambda _: Reply(endless(events, end)))
    async with asyncio.timeout(WITHIN):
        while await site.served():
            assert (await site.main_as_shown())["state"] in ("failing", "down")
    shown = await site.main_as_shown()
    assert (shown["state"], shown["cause"]) == ("down", cause)
    assert shown["faults"] == {cause: len(site.main.requests)}
    assert shown["needs_attention"] and shown["since"] <= shown["last_tried"] + 0.5
    [*_, first] = (await site.watcher.json("/streamward/incidents?q=is:provider-failure"))["incidents"]
    assert (first["verdict"], first["attempts"][0]["result"]) == ("open", cause)

    end.set()
    assert [status for status, _ in await asyncio.gather(*site.turns)] == [200] * len(site.turns)
    assert (await site.main_as_shown())["faults"] == shown["faults"], "an attempt is counted once"


def endless(events, end):
    """A slow and healthy answer, which goes on until `end` is set."""
    text = next(event for event in events if b"Hi" in event)
    at = events.index(text)
    yield from events[:at]
    for number in itertools.takewhile(lambda _: not end.is_set(), itertools.count()):
        yield from (text.replace(b"Hi", b"%d " % (number * 7919 % 1009)), 0.02)
    yield from events[at:]


async def test_an_old_stream_does_not_end_an_outage_and_a_recovery_does_at_its_first_output(start_site):
    site, old_ends, new_ends = await start_site(retry={"skip_for": 0.3}), asyncio.Event(), asyncio.Event()
    begun = [chat.opening(), *chat.text("Hello there")]
    site.main.play(Reply(gated(begun, chat.ending(), old_ends)), error(503, "Overloaded."))
    site.spare.play(HI)
    old = asyncio.create_task(site.turn())
    await site.watcher.stream(state="streaming")
    for _ in range(2):
        await site.turn()
    before = await site.main_as_shown()
    old_ends.set()
    await old
    after = await site.main_as_shown()
    assert (before["state"], after["state"], after["since"]) == (
        "down",
        "down",
        pytest.approx(before["since"], abs=0.1),
    )

    site.main.play(lambda _: Reply(gated(begun, chat.ending(), new_ends)))
    async with asyncio.timeout(WITHIN):
        while not site.main.requests:
            site.turns.append(asyncio.create_task(site.turn()))
            await asyncio.sleep(0.05)
        await until(lambda: site.watcher.server.observer.targets()["main", "m"].state == "up")
    shown = await site.main_as_shown()
    assert not shown["needs_attention"] and shown["since"] > before["since"]
    new_ends.set()
    site.spare.play(HI)
    await site.turn()
    assert not site.spare.requests


async def test_a_target_that_only_pings_until_its_clients_leave_is_not_healthy(start_site, monkeypatch):
    monkeypatch.setattr("streamward.turn.health._SHORTEST_SILENCE", 0.05)
    monkeypatch.setattr("streamward.observe.results._SILENCE_GIVEN_UP_ON", 0.05)
    site = await start_site()
    site.path = "/messages"
    site.main.play(only_pings)
    for _ in range(3):
        with suppress(TimeoutError):
            await asyncio.wait_for(site.turn(), 0.2)
    await until(lambda: not site.watcher.server.observer.open_turns)
    shown = await site.main_as_shown()
    assert (shown["state"], shown["cause"], shown["faults"]) == ("down", "unanswered", {"unanswered": 1})


async def test_a_target_that_gives_only_empty_replies_is_not_healthy(provider, http, start_proxy):
    provider.play(stream(chat.opening(), chat.ending()))
    site = Site(Watcher(http, await start_proxy()), http, provider, None)
    for _ in range(5):
        await site.turn()
    shown, page = await site.main_as_shown(), await site.watcher.json("/streamward/status")
    assert (shown["state"], shown["cause"], page["turns"]) == ("failing", "empty_reply", {"unusable": 5})


async def test_wasted_tokens_show_with_the_cached_apart_and_so_does_a_spent_budget(provider, http, start_proxy):
    usage = {"prompt_tokens": 1000, "completion_tokens": 5, "prompt_tokens_details": {"cached_tokens": 800}}
    lost = stream(chat.opening(), chat.call("run", '{"a":'), chat.chunk(choices=[], usage=usage))
    provider.play(HI, lost, HI)
    watcher, seen = Watcher(http, await start_proxy(limits={"wasted_tokens": 500})), []
    for _ in range(2):
        await watcher.turn()
        page, metrics = await watcher.json("/streamward/status"), await watcher.scrape()
        seen.append((page["waste_budget_spent"], metrics.sum("streamward_waste_budget_tokens")))
    assert seen == [(False, 500), (True, 0)]
    assert page["wasted_tokens"] == {"uncached": 205, "cached": 800}
    by_kind = {"prompt yes": 800, "prompt no": 200, "output no": 5}
    assert metrics.by("streamward_wasted_tokens_total", "kind", "cached") == by_kind
