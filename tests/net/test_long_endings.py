"""A long held call goes out piece by piece, and arrives as it came."""

import json

import pytest

from streamward.demo.script import stream
from support.call_turns import request_in
from support.simulation import chat, payloads

EVENTS = b"".join(
    [chat.opening(), *chat.call("shell", json.dumps({"command": str(7**4700)})), *chat.ending("tool_calls")]
)


@pytest.mark.parametrize("pause", [0, 0.05], ids=["before the status is out", "after"])
@pytest.mark.parametrize("headers", [{}, {"X-Streamward-Turn": "one"}], ids=["plain", "reattachable"])
async def test_every_event_of_a_long_held_call_arrives(start_proxy, provider, http, headers, pause):
    assert len(EVENTS) > 200_000
    provider.play(stream(chat.text("Now."), pause, EVENTS) if pause else stream(EVENTS))
    url = f"{(await start_proxy()).base_url}/chat/completions"
    async with http.post(url, json=request_in("chat"), headers=headers) as response:
        got = await response.read()
    assert payloads(got)[bool(pause) :] == payloads(EVENTS)
    assert headers or got.endswith(EVENTS)
