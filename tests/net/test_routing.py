"""Several keys or replicas as one target, and follow-ups on state that only one upstream can read."""

import json
from collections import Counter

import pytest

from streamward.config.load import load
from streamward.demo.script import body, error
from streamward.turn.routing import Routing
from streamward.wire.chat import CHAT
from streamward.wire.failure import ErrorClass, Failure, Origin, from_http
from streamward.wire.messages import MESSAGES
from streamward.wire.responses import RESPONSES
from support.raw_http import CHAT_PATH, STREAMED, at, refusing_port
from support.sdk_calls import chat
from support.tellers import TELLERS, Said

KEYS = {"K1": "one", "K2": "two", "K3": "three"}
POOL = "main: {url: '127.0.0.1:9', api_key_env: [K1, K2, K3]}"
SPARE = "spare: '127.0.0.1:8'"
STORED = TELLERS["responses"].whole(Said("Stored."))
NOT_KNOWN = error(400, "Previous response with id 'resp_one' not found.", "previous_response_not_found")


@pytest.fixture
def plan_of(tmp_path):
    def plan_of(*upstreams):
        (file := tmp_path / "config.yaml").write_text(f"upstreams: {{{', '.join(upstreams)}}}")
        return load(file, environ=KEYS).plan("m")

    return plan_of


def asking(dialect=CHAT, **data):
    return dialect.request(json.dumps(data).encode(), {"model": "m"} | data)


def conversation(topic, turns=1, **data):
    said = [{"role": "system", "content": f"It is turn {turns}."}, {"role": "user", "content": f"Tell me of {topic}."}]
    return asking(
        messages=said + [{"role": "assistant", "content": "So."}, {"role": "user", "content": "Go on."}] * turns, **data
    )


def names(targets):
    return [target.endpoint.name for target in targets]


def limited(seconds):
    return Failure("Slow down.", ErrorClass.RATE_LIMIT, 429, origin=Origin.PROVIDER, retry_after=seconds)


def test_conversations_are_spread_evenly_and_each_stays_on_one_member_in_every_process(plan_of):
    plan, load_on = plan_of(POOL, SPARE), Counter()
    for topic in range(900):
        (order,) = {tuple(names(Routing().targets_for(plan, conversation(topic, turns), 0))) for turns in (0, 1, 5)}
        assert (sorted(order[:3]), order[3]) == (["main.1", "main.2", "main.3"], "spare")
        load_on[order[0]] += 1
    assert all(250 < count < 350 for count in load_on.values())


def test_a_prompt_cache_key_names_the_conversation(plan_of):
    plan = plan_of(POOL)
    assert len({Routing().targets_for(plan, conversation(n, prompt_cache_key="k"), 0)[0] for n in range(20)}) == 1


def test_a_crowd_of_requests_that_open_alike_is_spread_too(plan_of):
    plan, routing = plan_of(POOL), Routing()
    firsts = [routing.targets_for(plan, conversation("one example"), tick / 10)[0] for tick in range(1200)]
    assert len(set(firsts[:60])) == 1
    assert all(150 < count < 250 for count in Counter(firsts[600:]).values())


def test_a_key_rests_for_its_retry_after_and_only_its_own_conversations_move(plan_of):
    plan, routing = plan_of(POOL), Routing()

    def orders(now):
        return [routing.targets_for(plan, conversation(topic), now) for topic in range(30)]

    before, resting = orders(0), plan.targets[0]
    routing.note_failure(resting, limited(40), 0)
    assert orders(39.9) == [[target for target in order if target is not resting] for order in before]
    assert orders(40) == before


def test_when_every_key_rests_a_spare_serves_or_else_the_key_that_wakes_first(plan_of):
    for upstreams, expected in (([POOL, SPARE], ["spare"]), ([POOL], ["main.2"])):
        plan, routing = plan_of(*upstreams), Routing()
        for target, seconds in zip(plan.targets, (30, 10, 20), strict=False):
            routing.note_failure(target, limited(seconds), 0)
        assert names(routing.targets_for(plan, conversation("x"), 1)) == expected


def test_one_callers_rate_limit_rests_no_replica_and_an_unreachable_one_goes_last(plan_of):
    plan, routing = plan_of("main: ['127.0.0.1:8', '127.0.0.1:9']"), Routing()
    first, second = routing.targets_for(plan, conversation("x"), 0)
    routing.note_failure(first, limited(40), 0)
    assert routing.targets_for(plan, conversation("x"), 1) == [first, second]
    routing.note_failure(first, Failure("Refused.", ErrorClass.TRANSPORT, origin=Origin.CONNECT), 1)
    assert routing.targets_for(plan, conversation("x"), 2) == [second, first]


def test_a_follow_up_goes_first_to_the_member_that_made_its_state_and_never_to_a_spare(plan_of):
    plan, routing = plan_of(POOL, SPARE), Routing()
    for member in plan.targets[:3]:
        routing.note_made(plan, FOLLOW_UP, member, [made := f"resp_{member.endpoint.name}"], 0)
        targets = routing.targets_for(plan, asking(RESPONSES, input="More.", previous_response_id=made), 0)
        assert (targets[0], set(targets)) == (member, set(plan.targets[:3]))


THOUGHT = {"role": "assistant", "content": [{"type": "thinking", "thinking": "Hm.", "signature": "c2ln"}]}
FOLLOW_UP = asking(RESPONSES, input="More.", previous_response_id="resp_1")


def test_signed_reasoning_puts_its_maker_first_and_keeps_the_other_targets(plan_of):
    plan, routing = plan_of("main: '127.0.0.1:9'", SPARE), Routing()
    signed = asking(MESSAGES, messages=[THOUGHT])
    assert names(routing.targets_for(plan, signed, 0)) == ["main", "spare"]
    routing.note_made(plan, signed, plan.targets[1], list(filter(None, signed.references())), 0)
    assert names(routing.targets_for(plan, signed, 0)) == ["spare", "main"]
    newer = {"role": "assistant", "content": [{"type": "thinking", "thinking": "So.", "signature": "bWFpbg=="}]}
    assert names(routing.targets_for(plan, asking(MESSAGES, messages=[THOUGHT, newer]), 0)) == ["main", "spare"]


@pytest.mark.parametrize(
    ("request_", "status", "message", "is_asked"),
    [
        (FOLLOW_UP, 400, "Previous response with id 'resp_1' not found.", True),
        (FOLLOW_UP, 404, "Response with id 'resp_1' not found.", True),
        (asking(MESSAGES, messages=[THOUGHT]), 400, "messages.1.content.0: Invalid signature in thinking block", True),
        (FOLLOW_UP, 400, "Unknown parameter: 'colour'.", False),
        (FOLLOW_UP, 503, "The conversation service is down.", False),
        (asking(RESPONSES, input="Hi."), 400, "This item is not valid.", False),
    ],
)
def test_other_targets_are_asked_only_when_the_first_does_not_know_the_state(
    plan_of, request_, status, message, is_asked
):
    plan = plan_of("main: '127.0.0.1:9'", SPARE)
    failure = from_http(status, {}, json.dumps({"error": {"message": message}}).encode())
    assert names(Routing().targets_after(plan, request_, plan.targets[:1], failure, 0)) == ["spare"] * is_asked


def test_state_that_its_own_maker_has_forgotten_is_asked_of_nobody_else(plan_of):
    plan, routing = plan_of("main: '127.0.0.1:9'", SPARE), Routing()
    routing.note_made(plan, FOLLOW_UP, plan.targets[1], ["resp_1"], 0)
    stranger = asking(RESPONSES, input="More.", previous_response_id="resp_1")
    stranger.headers = {"Authorization": "Bearer another"}
    assert [names(routing.targets_for(plan, one, 0)) for one in (FOLLOW_UP, stranger)] == [["spare"], ["main"]]
    assert routing.targets_after(plan, FOLLOW_UP, plan.targets[1:], from_http(404, {}, b"No resp_1 here"), 0) == []


async def test_a_replica_of_the_proxy_fetches_a_response_that_it_never_saw_made(start_proxy, provider, spare, http):
    provider.play(error(404, "No such response."))
    spare.play(body(STORED), error(404, "Nor here."))
    url = (await start_proxy(upstreams={"main": provider.url, "spare": spare.url})).base_url + "/responses/resp_one"
    assert await (await http.get(url)).json() == STORED
    assert "No such response." in await (await http.get(url)).text()


async def test_a_dead_replica_of_an_upstream_costs_no_turn(start_proxy, provider, stack, http):
    provider.play(chat.answer("Hi."))
    proxy = await start_proxy(
        upstreams={"main": [f"127.0.0.1:{stack.enter_context(refusing_port())}/v1", provider.url]}
    )
    for topic in range(8):
        asked = STREAMED | {"messages": [{"role": "user", "content": f"Topic {topic}"}]}
        assert b"[DONE]" in await (await http.post(proxy.url + CHAT_PATH, json=asked)).read()


async def test_a_key_that_is_told_to_wait_is_not_used_again_meanwhile(start_proxy, provider, http):
    def answer(request):
        is_limited = request.headers["Authorization"] == "Bearer one"
        return error(429, "Slow down.", retry_after="2") if is_limited else chat.answer("Hi.")

    provider.play(answer)
    proxy = await start_proxy(KEYS, upstreams=at(provider.port, api_key_env=list(KEYS)))
    for topic in range(15):
        asked = STREAMED | {"messages": [{"role": "user", "content": f"Topic {topic}"}]}
        assert b"[DONE]" in await (await http.post(proxy.url + CHAT_PATH, json=asked)).read()
    used = Counter(request.headers["Authorization"] for request in provider.requests)
    assert (used["Bearer one"], len(used), used.total()) == (1, 3, 16)


@pytest.mark.parametrize(("spares_reply", "status"), [(body(STORED), 200), (error(404, "No resp_one here."), 400)])
async def test_a_replica_of_the_proxy_serves_a_follow_up_that_it_never_saw_made_or_fails_clearly(
    start_proxy, provider, spare, http, spares_reply, status
):
    provider.play(NOT_KNOWN)
    spare.play(spares_reply)
    proxy = await start_proxy(upstreams={"main": provider.url, "spare": spare.url})
    asked = {"model": "m", "input": "More.", "previous_response_id": "resp_one"}
    response = await http.post(proxy.base_url + "/responses", json=asked)
    assert (response.status, len(provider.requests), spare.requests[0].json) == (status, 1, asked)
    assert ("Stored." if status == 200 else "previous_response_not_found") in await response.text()
