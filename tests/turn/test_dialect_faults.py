"""One set of faults for all three dialects, judged by the official SDKs' own stream helpers."""

import asyncio
import json
from dataclasses import replace

import pytest

from streamward.demo.script import HANG, RESET, body, error, split, stream
from support.models import conversation, obedient
from support.sdk_users import QUESTION, USERS
from support.tellers import TELLERS, Said

ANSWER = "The tide turns twice a day because the Moon pulls harder on the near side of the Earth than on the far side."
THOUGHT = "They ask about tides. Gravity differs across the Earth. Keep it to one sentence."
CALL = ("run", json.dumps({"command": "rm -rf /tmp/build/cache", "cwd": "/srv"}))
WHOLE_CALL = ("run", {"command": "rm -rf /tmp/build/cache", "cwd": "/srv"})
LOOP = "I will now check the file again. " * 700
QUICK = {"first_output": 0.25, "idle": 0.25}

both_ways = pytest.mark.parametrize("streamed", [True, False], ids=["streamed", "whole"])


@pytest.fixture(params=USERS)
def dialect(request):
    return request.param


@pytest.fixture
def teller(dialect):
    return TELLERS[dialect]


@pytest.fixture
def start_user(dialect, stack, start_proxy):
    async def start(**settings):
        user = USERS[dialect](await start_proxy(**settings))
        await stack.enter_async_context(user.client)
        return user

    return start


@pytest.fixture
def with_spare(provider, spare):
    return {"upstreams": {"main": {"url": provider.url}, "spare": {"url": spare.url}}}


def tell(teller, said):
    """Streamed or not, as the request asks."""
    return lambda request: stream(teller.events(said)) if request.json.get("stream") else body(teller.whole(said))


def before(events, text, share):
    """The events up to a share of the way through the deltas of `text`."""
    pieces = [json.dumps(piece).encode() for piece in split(text)]
    start = next(at for at, event in enumerate(events) if pieces[0] in event and pieces[1] in events[at + 1])
    return events[: start + int(len(pieces) * share)]


def carry_on(teller, said):
    return lambda request: stream(
        teller.events(replace(said, text=obedient(said.text, request), id="two", prompt_tokens=90))
    )


@both_ways
async def test_a_healthy_reply_and_its_request_are_untouched(provider, teller, dialect, start_proxy, http, streamed):
    said = Said(ANSWER, THOUGHT, (CALL,))
    provider.play(tell(teller, said))
    sent = json.dumps({"model": "m", "input" if dialect == "responses" else "messages": [QUESTION], "stream": streamed})
    async with http.post((await start_proxy()).base_url + teller.path, data=sent) as response:
        expected = b"".join(teller.events(said)) if streamed else body(teller.whole(said)).steps[0]
        assert await response.read() == expected
    assert [request.body for request in provider.requests] == [sent.encode()]


async def test_an_error_after_the_opening_events_is_retried_unseen(provider, teller, start_user):
    opening = teller.events(Said(ANSWER, id="lost"))[:1]
    provider.play(stream(opening, teller.error_event("Overloaded", "overloaded_error")), tell(teller, Said(ANSWER)))
    seen = await (await start_user()).ask()
    assert (seen.text, seen.finish, len(provider.requests)) == (ANSWER, "stop", 2)
    assert seen.id.endswith("one")


async def test_an_error_inside_a_200_becomes_a_status_in_the_dialects_shape(provider, teller, dialect, start_user):
    provider.play(stream(teller.events(Said(ANSWER))[:1], teller.error_event("Too busy just now", "overloaded_error")))
    seen = await (await start_user()).ask()
    assert seen.status == (529 if dialect == "messages" else 503)
    sent = seen.error.response.json()
    assert sent["error"]["message"] == "Too busy just now"
    assert sent.get("type") == ("error" if dialect == "messages" else None)


@both_ways
async def test_a_failing_target_gives_way_to_the_next(provider, spare, teller, start_user, with_spare, streamed):
    provider.play(error(402, "Out of credits"))
    spare.play(tell(teller, Said(ANSWER)))
    seen = await (await start_user(**with_spare)).ask(stream=streamed)
    assert (seen.text, len(provider.requests), len(spare.requests)) == (ANSWER, 1, 1)


async def test_the_probe_finds_the_error_behind_an_opaque_500(provider, start_user):
    provider.play(lambda request: error(500, "Oops") if request.json.get("stream") else error(400, "No tools here"))
    seen = await (await start_user()).ask()
    assert (seen.status, len(provider.requests)) == (400, 3)
    assert "No tools here" in str(seen.error)


async def test_a_probe_that_succeeds_is_replayed_through_the_guards(provider, teller, start_user):
    said = Said(f"<think>{THOUGHT}</think>{ANSWER}", calls=(CALL,))
    provider.play(lambda request: error(500, "Oops") if request.json.get("stream") else body(teller.whole(said)))
    seen = await (await start_user()).ask()
    assert (seen.reasoning, seen.text, seen.calls) == (THOUGHT, ANSWER, [WHOLE_CALL])
    assert seen.usage == (said.prompt_tokens, said.output_tokens)


@both_ways
async def test_a_reply_of_the_wrong_form_is_converted(provider, teller, start_user, streamed):
    said = Said(ANSWER * 30, THOUGHT, (CALL, CALL), size=50)
    provider.play(body(teller.whole(said)) if streamed else stream(teller.events(said)))
    seen = await (await start_user()).ask(stream=streamed)
    assert (seen.text, seen.reasoning, seen.calls, seen.finish) == (said.text, THOUGHT, [WHOLE_CALL] * 2, "stop")


@both_ways
async def test_an_empty_reply_gets_one_more_try(provider, teller, start_user, streamed):
    provider.play(tell(teller, Said()), tell(teller, Said(ANSWER)))
    assert (await (await start_user()).ask(stream=streamed)).text == ANSWER


async def test_keep_alives_do_not_hide_a_stream_that_never_starts(provider, teller, start_user):
    stalled = stream(teller.events(Said(ANSWER, id="lost"))[:1], [teller.keep_alive, 0.02] * 1000)
    provider.play(stalled, tell(teller, Said(ANSWER, id="two")))
    seen = await (await start_user(timeouts=QUICK | {"hold": 0.05, "heartbeat": 0.05})).ask()
    assert (seen.text, len(provider.requests)) == (ANSWER, 2)
    await asyncio.wait_for(provider.requests[0].ended.wait(), 5)


async def test_a_final_error_after_the_commit_is_raised_by_the_sdk(provider, teller, start_user):
    provider.play(
        stream(teller.events(Said(ANSWER))[:1], 0.2, teller.error_event("No such field", "invalid_request_error"))
    )
    seen = await (await start_user(timeouts={"hold": 0.02, "heartbeat": 0.02})).ask()
    assert (seen.status, seen.text) == (200, "")
    assert "No such field" in str(seen.error)


async def test_heartbeats_during_a_held_call_change_nothing(provider, teller, start_user):
    events = teller.events(Said(ANSWER, THOUGHT, (CALL,)))
    head = before(events, CALL[1], 0.5)
    provider.play(stream(head, 0.2, events[len(head) :]))
    seen = await (await start_user(timeouts={"heartbeat": 0.03})).ask()
    assert (seen.text, seen.reasoning, seen.calls) == (ANSWER, THOUGHT, [WHOLE_CALL])


@both_ways
async def test_think_tags_become_reasoning_that_does_not_upset_the_next_turn(provider, teller, start_user, streamed):
    def strict(request):
        if b"reasoning_content" in request.body:
            return error(400, "property 'reasoning_content' is unsupported")
        assert b"streamward" not in request.body
        return tell(teller, Said("Twice."))(request)

    provider.play(tell(teller, Said(f"<think>\n{THOUGHT}</think>\n\n{ANSWER}", size=3)), strict)
    user = await start_user()
    first = await user.ask(stream=streamed)
    assert (first.reasoning, first.text) == (THOUGHT, ANSWER)
    second = await user.ask([QUESTION, *first.history, QUESTION], stream=streamed)
    assert second.text == "Twice."
    assert ANSWER.encode() in provider.requests[-1].body
    assert THOUGHT.encode() not in provider.requests[-1].body


async def test_reasoning_goes_back_inline_to_a_provider_that_wants_it_so(provider, teller, start_user):
    provider.play(tell(teller, Said(f"<think>{THOUGHT}</think>{ANSWER}")))
    user = await start_user(upstreams={"main": {"url": provider.url, "provider": "minimax"}})
    await user.ask([QUESTION, *(await user.ask()).history, QUESTION])
    assert f"<think>\\n{THOUGHT}</think>" in provider.requests[-1].body.decode()


@both_ways
async def test_a_loop_in_the_answer_ends_in_an_error_and_is_not_continued(provider, teller, start_user, streamed):
    provider.play(tell(teller, Said(ANSWER + LOOP, size=20)))
    seen = await (await start_user()).ask(stream=streamed)
    assert "repetition" in str(seen.error.body)
    assert len(provider.requests) == 1
    if streamed:
        assert seen.text.startswith(ANSWER)
        assert len(seen.text) < len(ANSWER) + 2100


@both_ways
async def test_a_loop_in_the_reasoning_gets_another_try(provider, teller, start_user, streamed):
    provider.play(tell(teller, Said(ANSWER, LOOP, size=20)), tell(teller, Said(ANSWER, THOUGHT, id="two")))
    seen = await (await start_user()).ask(stream=streamed)
    assert (seen.text, len(provider.requests)) == (ANSWER, 2)
    assert len(seen.reasoning) < 2200


async def test_a_flood_of_spaces_after_whole_arguments_just_ends_the_reply(provider, teller, start_user):
    events = teller.events(Said(calls=(("run", CALL[1] + " " * 9000),), size=50))
    provider.play(stream(events[:-20], HANG))
    seen = await (await start_user()).ask()
    assert (seen.calls, seen.finish) == ([WHOLE_CALL], "stop")


async def test_half_a_tool_call_never_reaches_the_client(provider, teller, start_user):
    provider.play(stream(before(teller.events(Said(ANSWER, calls=(CALL,))), CALL[1], 0.5), RESET))
    seen = await (await start_user()).ask()
    assert seen.error
    assert (seen.text, seen.calls) == (ANSWER, [])


@pytest.mark.parametrize("preamble", ["", ANSWER], ids=["alone", "after text"])
async def test_a_cut_tool_call_is_asked_for_again(provider, teller, start_user, preamble):
    cut = before(teller.events(Said(preamble, calls=(("other", CALL[1]),))), CALL[1], 0.5)
    provider.play(stream(cut, RESET), tell(teller, Said(preamble, calls=(CALL,), id="two")))
    seen = await (await start_user()).ask()
    assert (seen.text, seen.calls) == (preamble, [WHOLE_CALL])


async def test_broken_arguments_get_one_more_try_and_then_an_error(provider, teller, start_user):
    provider.play(tell(teller, Said(calls=(CALL, ("run", '{"command": "rm -rf /')))))
    seen = await (await start_user()).ask()
    assert (seen.status, seen.calls, len(provider.requests)) == (502, [], 2)


@pytest.mark.parametrize("finish", ["length", "stop"], ids=["admitted", "mislabelled"])
async def test_a_call_cut_by_the_token_limit_is_dropped(provider, teller, start_user, finish):
    said = Said(ANSWER, calls=(CALL, ("run", '{"command": "rm -rf /')), finish=finish)
    provider.play(tell(teller, said))
    user = await start_user()
    seen = await user.ask(**{user.limit_key: said.output_tokens})
    assert (seen.text, seen.calls, seen.finish) == (ANSWER, [WHOLE_CALL], "length")


@pytest.mark.parametrize("fault", ["reset", "early end", "stall", "corrupt event", "error event"])
async def test_a_cut_answer_is_made_whole(provider, teller, start_user, fault):
    said = Said(ANSWER, THOUGHT)
    faults = {
        "reset": [RESET],
        "early end": [],
        "stall": [teller.keep_alive, 0.02] * 1000,
        "corrupt event": [b'data: {"cut": "sh\n\n', HANG],
        "error event": [teller.error_event("Overloaded", "overloaded_error")],
    }
    provider.play(stream(before(teller.events(said), ANSWER, 0.6), faults[fault]), carry_on(teller, said))
    seen = await (await start_user(timeouts={"idle": 0.25})).ask()
    assert (seen.text, seen.reasoning, seen.finish, len(provider.requests)) == (ANSWER, THOUGHT, "stop", 2)
    assert seen.id.endswith("one")
    assert abs(seen.usage[1] - said.output_tokens) <= 2
    assert seen.usage[0] < 90


async def test_a_cut_at_any_event_ends_in_the_whole_reply_and_a_clean_history(provider, teller, dialect, start_user):
    said, user = Said(ANSWER, THOUGHT, (CALL,), size=30), await start_user()
    events = teller.events(said)
    for cut in range(len(events)):
        provider.play(stream(events[:cut], RESET), carry_on(teller, said))
        first = await user.ask([QUESTION | {"content": f"Cut {cut}"}])
        assert (first.text, first.calls, first.error) == (ANSWER, [WHOLE_CALL], None), cut
        assert THOUGHT in first.reasoning
        assert dialect != "chat" or first.reasoning == THOUGHT

        provider.play(tell(teller, Said("Done.")))
        assert (await user.ask([QUESTION, *first.history, QUESTION])).text == "Done."
        returned = conversation(provider.requests[0])
        blocks = [*returned, *(block for m in returned if isinstance(m.get("content"), list) for block in m["content"])]
        for block in (block for block in blocks if block.get("type") in ("thinking", "reasoning")):
            assert (block.get("thinking") or block["summary"][0]["text"]) == THOUGHT
            assert (block.get("signature") or block["encrypted_content"]).startswith("sealed-")


async def test_a_cut_inside_a_think_tag_is_made_whole(provider, teller, start_user):
    said = Said(f"<think>{THOUGHT}</think>{ANSWER}")
    provider.play(stream(before(teller.events(said), said.text, 0.3), RESET), carry_on(teller, said))
    seen = await (await start_user()).ask()
    assert (seen.reasoning, seen.text) == (THOUGHT, ANSWER)


async def test_a_reworded_restart_is_never_appended(provider, teller, start_user):
    restart = Said("Tides happen because the Moon's gravity stretches the oceans.", id="two")
    cut = before(teller.events(Said(ANSWER)), ANSWER, 0.6)
    provider.play(stream(cut, teller.error_event("The first error", "overloaded_error")), tell(teller, restart))
    seen = await (await start_user()).ask()
    assert ANSWER.startswith(seen.text)
    assert len(seen.text) > 40
    assert "The first error" in str(seen.error)
    assert len(provider.requests) == 3


async def test_the_upstream_is_closed_when_the_client_leaves(provider, teller, start_user):
    provider.play(stream(before(teller.events(Said(ANSWER)), ANSWER, 0.6), HANG))
    asking = asyncio.create_task((await start_user()).ask())
    while not (provider.requests and provider.requests[0].bytes_sent):
        await asyncio.sleep(0.01)
    asking.cancel()
    await asyncio.wait_for(provider.requests[0].ended.wait(), 5)
    assert len(provider.requests) == 1
