"""Mends through the whole core."""

import json
from functools import partial

import openai
import pytest

from streamward.demo.script import DONE, Reply, body, error, stream
from streamward.turn.memory import Memory
from streamward.wire import sse
from streamward.wire.dialects import DIALECTS
from streamward.wire.messages import MESSAGES
from support import vendors
from support.simulation import HOSTED, SHARED, chat, config_of, simulate
from support.tellers import ChatTeller, MessagesTeller, ResponsesTeller, Said

TELLERS = {"chat": ChatTeller(), "messages": MessagesTeller(), "responses": ResponsesTeller()}
HELLO = {"role": "user", "content": "Hello"}
CALL = {"id": "call_1", "type": "function", "function": {"name": "ls", "arguments": "{}"}}
DEAD = {"model": "m", "stream": True, "messages": [HELLO, {"role": "assistant", "tool_calls": [CALL]}, HELLO]}
TWO = {"main": {"url": HOSTED}, "spare": {"url": "https://spare.example/v1", "api_key_env": "SPARE_KEY"}}


def strict(faults, reply=None):
    def script(received):
        refusal = next(faults(received.json), None)
        return body(refusal[1], refusal[0]) if refusal else reply or chat.answer("Fine.")

    return script


async def test_the_sdk_gets_an_answer_to_a_dead_conversation_and_only_the_first_turn_pays(start_sdk, provider):
    provider.play(strict(vendors.openai))
    sdk = await start_sdk()
    for requests in (2, 3):
        chunks = [chunk async for chunk in await sdk.chat.completions.create(**DEAD)]
        assert "".join(choice.delta.content or "" for chunk in chunks for choice in chunk.choices) == "Fine."
        assert "mend" in str(chunks[-1].streamward)
        assert len(provider.requests) == requests
    assert provider.requests[1].body == provider.requests[2].body


async def test_what_one_key_taught_is_not_applied_for_another(start_sdk, provider):
    provider.play(strict(vendors.openai))
    sdk = await start_sdk()
    for client in (sdk, sdk.with_options(api_key="another-key")):
        async for _ in await client.chat.completions.create(**DEAD):
            pass
    assert len(provider.requests) == 4


async def test_with_mends_off_the_sdk_gets_the_refusal_after_one_request(start_sdk, provider):
    provider.play(strict(vendors.openai))
    with pytest.raises(openai.BadRequestError, match="must be followed by tool messages"):
        await (await start_sdk(guards={"mends": False})).chat.completions.create(**DEAD)
    assert len(provider.requests) == 1


async def test_a_refused_beta_is_not_sent_again(start_proxy, provider, http):
    def script(received):
        if "b-2" in received.headers["anthropic-beta"]:
            return error(400, "Unexpected value(s) `b-2` for the `anthropic-beta` header.")
        return body(TELLERS["messages"].whole(Said("Fine.")))

    provider.play(script)
    url, request = f"{(await start_proxy()).base_url}/messages", {"model": "m", "max_tokens": 99, "messages": [HELLO]}
    assert (await http.post(url, json=request, headers={"Anthropic-Beta": "a-1,b-2"})).status == 200
    assert provider.requests[-1].headers.getall("anthropic-beta") == ["a-1"]


def test_if_the_mended_request_fails_too_the_client_hears_about_its_own():
    result = simulate(strict(vendors.openai), error(400, "Something else."), request=DEAD)
    assert (len(result.requests), result.status) == (3, 400)
    assert "must be followed by tool messages" in result.error["message"]


def test_a_template_error_inside_a_stream_is_mended():
    refusal = stream(sse.encode({"error": {"message": "Conversation roles must alternate", "code": 500}}), DONE)
    result = simulate(refusal, chat.answer("Fine."), request=DEAD | {"messages": [HELLO, HELLO]})
    assert result.text == "Fine."
    assert result.requests[1].json["messages"] == [{"role": "user", "content": "Hello\n\nHello"}]


def test_deepseek_gets_a_history_without_reasoning_untouched_until_it_refuses():
    request = DEAD | {"messages": [*DEAD["messages"][:2], {"role": "tool", "tool_call_id": "call_1", "content": "a"}]}
    config = config_of(provider="deepseek")
    assert simulate(chat.answer("Fine."), request=request, config=config).requests[0].json == request
    assert simulate(strict(vendors.deepseek), request=request, config=config).text == "Fine."


def test_a_tool_conversation_goes_from_gemini_to_mistral_and_back_turn_after_turn():
    """The client keeps no thought signatures, as most do not."""
    memory, config = Memory(), config_of(upstreams=TWO, routes=[{"to": ["main", "spare"]}], retry={"skip_for": 0})
    tool = {"type": "function", "function": {"name": "ls", "parameters": {"$schema": "x", "type": "object"}}}
    request = {"model": "m", "stream": True, "messages": [HELLO], "tools": [tool], "max_completion_tokens": 999}
    accepted, refusals = {"main": [], "spare": []}, []
    for turn, name in enumerate(["main", "main", "spare", "spare", "main", "main", "spare", "main", "spare", "main"]):
        call = CALL | {"index": 0, "id": f"function-call-{turn}" if name == "main" else f"mistral{turn:02}"}
        signed = {"extra_content": {"google": {"thought_signature": f"sig{turn}"}}} if name == "main" else {}
        reply = stream(chat.opening(), chat.chunk({"tool_calls": [call | signed]}), chat.ending("tool_calls"))
        down = [error(402, "Top up first.")] if name == "spare" else []
        answers = strict(vendors.gemini if name == "main" else vendors.mistral, reply)
        result = simulate(*down, answers, request=request, config=config, memory=memory, start=turn * 100.0)
        assert (result.upstreams[-1], result.calls) == (name, [(call["id"], "ls", "{}")])
        accepted[name].append(result.requests[-1].json["messages"])
        refusals.append(result.upstreams.count(name) - 1)
        said = [{"role": "assistant", "tool_calls": [CALL | {"id": call["id"]}]}]
        said += [{"role": "tool", "tool_call_id": call["id"], "content": f"out {turn}"}, *[HELLO] * (turn == 4)]
        request = request | {"messages": request["messages"] + said}
    assert refusals == [1, 1, 2, 0, 0, 0, 1, 0, 0, 0]
    for histories in accepted.values():
        assert all(histories[-1][: len(earlier)] == earlier for earlier in histories)
    calls = [message["tool_calls"][0] for message in accepted["main"][-1] if "tool_calls" in message]
    signatures = [call["extra_content"]["google"]["thought_signature"] for call in calls]
    assert signatures[:5] == ["sig0", "sig1", vendors.SKIP, vendors.SKIP, "sig4"]


def test_signed_thinking_goes_to_a_spare_and_back():
    memory, config = Memory(), config_of(upstreams=TWO, routes=[{"to": ["main", "spare"]}], retry={"skip_for": 0})
    request = {"model": "m", "stream": True, "max_tokens": 4096, "messages": [HELLO]}
    for turn, name in enumerate(["main", "spare", "spare", "main", "main"]):
        said = Said("Fine.", "Hm.", id=f"{name}{turn}")
        answers = strict(partial(vendors.anthropic, signer=f"sealed-{name}"), stream(TELLERS["messages"].events(said)))
        # Each turn goes first to the maker of its latest signature.
        down = [error(402, "Top up first.")] if turn in (1, 3) else []
        result = simulate(*down, answers, request=request, config=config, memory=memory, dialect=MESSAGES, start=turn)
        assert (result.status, result.upstreams[-1], len(result.requests)) == (200, name, 3 if down else 1)
        content = [{"type": "thinking", "thinking": "Hm.", "signature": said.signature}, {"type": "text", "text": "A."}]
        request = request | {"messages": [*request["messages"], {"role": "assistant", "content": content}, HELLO]}
    assert json.dumps(result.requests[-1].json).count("signature") == 1


def field_cases():
    file = SHARED / "field" / "cases.jsonl"
    cases = map(json.loads, file.read_text().splitlines()) if file.exists() else ()
    return [pytest.param(case, id=case["name"]) for case in cases if case["name"] in JUDGES]


def room_of_15309(request):
    yield from [(400, {})] * (request["max_tokens"] != 15309)


#: Who must accept the mended request of each case.
JUDGES = {
    "history-bad-signature": vendors.anthropic,
    "history-broken-arguments": vendors.ollama,
    "history-duplicate-ids": vendors.anthropic,
    "history-empty-assistant": vendors.moonshot,
    "history-lone-surrogate": vendors.anthropic,
    "history-orphan-call-chat": vendors.openai,
    "history-orphan-call": vendors.anthropic,
    "history-orphan-result": vendors.responses,
    "history-thought-signature": vendors.gemini,
    "param-max-tokens-too-large": room_of_15309,
    "param-max-tokens": vendors.openai,
    "spare-refuses-tool-id": vendors.mistral,
    "system-mid-conversation": vendors.anthropic,
}


@pytest.mark.parametrize("case", field_cases())
def test_each_reported_refusal_is_mended_with_one_more_request(case):
    judge, (*_, refusal, answer) = JUDGES[case["name"]], case["upstream"]
    dialect, has_spare = next(one for one in DIALECTS if one.name == case["dialect"]), case["name"].startswith("spare")

    def provider(received):
        if next(judge(received.json), None):
            return body(refusal["body"].encode(), refusal["status"])
        return Reply([answer["body"].encode()])

    config = config_of(upstreams=TWO, routes=[{"to": ["main", "spare"]}]) if has_spare else config_of()
    result = simulate(
        *[error(402, "Top up.")] * has_spare, provider, request=case["request"], dialect=dialect, config=config
    )
    assert (result.status, len(result.requests)) == (200, 2 + has_spare)
    assert result.turn.report.outcome == "mended"
