"""`mode: observe`, and each guard's switch on a route, through real sockets."""

import json

import pytest

from streamward.demo.script import body, error, stream
from support.processes import until
from support.simulation import ask, chat, payloads

THINKING = chat.answer("<think>Hmm.</think>Four.")
LOOP = chat.answer("and so on, " * 3000, size=500)
BROKEN_CALL = stream(chat.opening(), chat.call("run", '{"path": "/tm'), chat.ending("tool_calls"))
FAULTS = {
    "think tags": THINKING,
    "think tags, not streamed": body(chat.completion("<think>Hmm.</think>Four.")),
    "a loop": LOOP,
    "a broken call": BROKEN_CALL,
    "a cut": stream(chat.opening(), chat.text("Half an ans")),
    "an error in the stream": stream(chat.opening(), b'data: {"error": {"message": "Overloaded"}}\n\n', b": more\n\n"),
    "a corrupt event": stream(chat.opening(), b"data: {oops\n\n", chat.text("Four."), chat.ending()),
    "a stall": stream(chat.opening(), chat.text("Slow"), 0.3, chat.ending()),
    "a rate limit": error(429, "Rate limit", retry_after="1"),
    "an opaque 500": error(500, "Internal"),
}


@pytest.mark.parametrize("fault", FAULTS)
async def test_observing_changes_no_byte_and_makes_one_request_but_counts_the_fault(
    start_proxy, provider, spare, http, monkeypatch, fault
):
    provider.play(reply := FAULTS[fault])
    server = await start_proxy(
        mode="observe",
        upstreams={"main": {"url": provider.url, "history": "drop"}, "spare": spare.url},
        timeouts={"hold": 0, "heartbeat": 0.05} | ({"idle": 0.05} if fault == "a stall" else {}),
    )
    turns = []
    monkeypatch.setattr(server.observer, "opened", turns.append)
    history = [{"role": "assistant", "content": "Hi", "reasoning_content": "Hm"}, {"role": "user", "content": "Go"}]
    sent = json.dumps(ask(messages=history, stream="not streamed" not in fault), indent=1).encode()
    response = await http.post(f"{server.base_url}/chat/completions", data=sent)
    assert response.status == reply.status
    assert await response.read() == b"".join(step for step in reply.steps if isinstance(step, bytes))
    assert ([request.body for request in provider.requests], spare.requests) == ([sent], [])
    report = turns[0].report
    await until(lambda: report.outcome != "open")
    assert report.observed and report.outcome in ("mended", "failed")


def text_of(wire):
    return "".join(choice["delta"].get("content") or "" for e in payloads(wire) for choice in e.get("choices", []))


def stalling(request):
    return stream(chat.opening(), chat.text("Slow"), 0.4, chat.ending())


# For each switch: a provider that needs the guard, and how a client can tell that the guard acted.
SWITCHES = {
    "errors": ([error(503, "Overloaded"), chat.answer("Four.")], lambda wire: text_of(wire) == "Four."),
    "probe": (
        [lambda request: error(500, "Internal") if request.json.get("stream") else error(400, "The real cause")],
        lambda wire: b"The real cause" in wire,
    ),
    "watchdogs": ([stalling], lambda wire: b"no more output" in wire),
    "think_tags": ([THINKING], lambda wire: text_of(wire) == "Four."),
    "repetition": ([LOOP], lambda wire: len(text_of(wire)) < 33_000),
    "tool_calls": ([BROKEN_CALL], lambda wire: b'"run"' not in wire),
}


@pytest.mark.parametrize("guard", SWITCHES)
async def test_a_guard_that_is_off_on_one_route_still_acts_on_another(start_proxy, provider, http, guard):
    replies, acted = SWITCHES[guard]
    routes = [{"model": "bare", "guards": {guard: False}}, {"model": "watched", "mode": "observe"}]
    server = await start_proxy(routes=routes, resume="off", timeouts={"idle": 0.05 if guard == "watchdogs" else 60})
    outcomes = {}
    for model in ("bare", "watched", "other"):
        provider.play(*replies)
        response = await http.post(f"{server.base_url}/chat/completions", json=ask(model=model))
        outcomes[model] = acted(await response.read())
    assert outcomes == {"bare": False, "watched": False, "other": True}
