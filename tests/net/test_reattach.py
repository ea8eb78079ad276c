"""A client that names its turn can lose its connection and come back."""

import asyncio
import json

import pytest

from streamward.demo.script import HANG, error, stream
from streamward.net import reattach
from support.sdk_users import USERS
from support.simulation import ask, chat
from support.tellers import TELLERS, Said

ANSWER = " ".join(f"word{number}" for number in range(60))
TURN = {"X-Streamward-Turn": "turn-1", "Authorization": "Bearer one"}


def paced(events, pause=0.003):
    return stream([step for event in events for step in (event, b": ping\n\n", pause)])


@pytest.fixture
def read(http):
    async def read(server, tip=None, most=None, headers=TURN, request=None, path="/chat/completions"):
        """The status, and (id, data) of each event. With `most`, the connection is dropped after that many."""
        headers = headers | ({"Last-Event-ID": tip} if tip else {})
        async with http.post(server.base_url + path, json=request or ask(), headers=headers) as response:
            if response.status != 200:
                return response.status, await response.json()
            events = []
            while len(events) != most and (event := await response.content.readuntil(b"\n\n")):
                fields = dict(line.split(": ", 1) for line in event.decode().strip().split("\n"))
                events.append((fields.get("id"), fields.get("data")))
            response.close()
            return 200, events

    return read


def text_of(events):
    chunks = [json.loads(data) for _, data in events if data != "[DONE]"]
    return "".join(chunk["choices"][0]["delta"].get("content", "") for chunk in chunks)


@pytest.mark.parametrize("dialect", TELLERS)
async def test_each_event_comes_once_over_many_connections_from_one_generation(provider, start_proxy, read, dialect):
    teller = TELLERS[dialect]
    sent = teller.events(Said(ANSWER, size=10))
    provider.play(paced(sent))
    server, events = await start_proxy(), []
    where = {"path": teller.path, "request": ask(input="Hello")}
    while more := (await read(server, events[-1][0] if events else None, most=7, **where))[1]:
        events += more
    assert [data for _, data in events] == [event.decode().partition("data: ")[2].strip() for event in sent]
    assert len(provider.requests) == 1


@pytest.mark.parametrize("dialect", USERS)
async def test_the_sdks_read_a_named_turn_through_heartbeats(provider, start_proxy, dialect):
    provider.play(stream(0.1, paced(TELLERS[dialect].events(Said(ANSWER, size=100)), 0.03).steps))
    server = await start_proxy(timeouts={"hold": 0.01, "heartbeat": 0.02})
    user = USERS[dialect](server, default_headers={"X-Streamward-Turn": "t"})
    async with user.client:
        assert (await user.ask()).text == ANSWER


async def test_two_readers_at_once_each_get_everything(provider, start_proxy, read):
    provider.play(paced(chat.answer(ANSWER, 10).steps))
    server = await start_proxy()
    first, second = await asyncio.gather(read(server), read(server))
    assert first == second
    assert (text_of(first[1]), len(provider.requests)) == (ANSWER, 1)


async def test_a_current_tip_is_served_though_the_head_is_gone_and_an_old_one_is_refused(provider, start_proxy, read):
    provider.play(paced(chat.answer(ANSWER, 5).steps, 0))
    server = await start_proxy(limits={"retained_mb": 0.002})
    _, events = await read(server)
    assert text_of(events) == ANSWER
    assert await read(server, events[-4][0]) == (200, events[-3:])
    assert await read(server, events[-1][0]) == (200, [])
    for tip in (events[0][0], None, "nonsense", events[0][0] + "9999"):
        status, refusal = await read(server, tip)
        assert (status, refusal["error"]["code"]) == (409, "turn_not_resumable")
    assert len(provider.requests) == 1


async def test_another_credential_or_body_never_attaches(provider, start_proxy, read):
    provider.play(chat.answer("Secret."), chat.answer("Other."))
    server = await start_proxy()
    _, events = await read(server)
    for stranger in ({"headers": TURN | {"Authorization": "Bearer two"}}, {"request": ask("Another")}):
        assert (await read(server, events[0][0], **stranger))[0] == 409
        assert text_of((await read(server, **stranger))[1]) == "Other."


async def test_only_a_named_turn_gets_ids(provider, start_proxy, read):
    provider.play(chat.answer("Plain."))
    _, events = await read(await start_proxy(), headers={})
    assert {event_id for event_id, _ in events} == {None}


async def test_a_turn_that_nobody_comes_back_to_is_ended(provider, start_proxy, read, monkeypatch):
    monkeypatch.setattr(reattach, "OUTLIVES", 0.05)
    provider.play(stream(chat.opening(), chat.text("Hello"), HANG))
    server = await start_proxy()
    _, events = await read(server, most=2)
    await asyncio.wait_for(provider.requests[0].ended.wait(), 5)
    assert (await read(server, events[-1][0]))[0] == 409


async def test_a_turn_that_failed_with_a_status_can_be_tried_again_under_its_name(provider, start_proxy, read):
    provider.play(error(400, "Not now"), chat.answer("Now."))
    server = await start_proxy()
    assert (await read(server))[0] == 400
    assert text_of((await read(server))[1]) == "Now."
