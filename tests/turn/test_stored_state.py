"""A stored reply is resumed, and the next turn sees all of it or fails clearly. Real sockets and the SDKs' defaults."""

import asyncio
import json

import anthropic
import openai
import pytest

from streamward.demo.script import RESET, body, error, stream
from streamward.net import resumed_ids
from streamward.turn.commands import Successor
from streamward.turn.memory import Memory
from streamward.wire.responses import RESPONSES
from support.models import conversation, obedient
from support.simulation import HOSTED, simulate
from support.tellers import TELLERS, Said

ANSWER = "The tide turns twice a day. The Moon pulls harder on the near side of the Earth than on the far side."
QUESTION = {"role": "user", "content": "Why are there tides?"}


@pytest.fixture(autouse=True)
def state_folder(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))


class Store:
    """A provider that stores every reply, even the half of one whose stream it cut."""

    def __init__(self, dialect):
        self.teller, self.threads, self.items, self.contexts = TELLERS[dialect], {}, {}, []

    def __call__(self, request):
        if request.method == "DELETE":
            name = request.path.rpartition("_")[2]
            self.threads.pop(name), self.items.pop(f"msg_{name}")
            return body({"deleted": True})
        data, name = request.json, f"n{len(self.contexts)}"
        previous = data.get("previous_response_id") or data.get("thread", {}).get("previous_message_id")
        try:
            said = [*self.threads[previous.rpartition("_")[2]]] if previous else []
            said += [
                self.items[one["id"]] if one.get("type") == "item_reference" else one for one in conversation(request)
            ]
        except KeyError:
            return error(404, "Not found.")
        self.contexts.append(" ".join(str(one["content"]) for one in said if one["role"] == "assistant"))
        is_first, is_later_turn = name == "n0", said[-1]["content"] == "And then?"
        text = "That is all." if is_later_turn else obedient(ANSWER, request)
        self.items[f"msg_{name}"] = {"role": "assistant", "content": text[:60] if is_first else text}
        self.threads[name] = [*said, self.items[f"msg_{name}"]]
        events = self.teller.events(Said(text, id=name))
        return stream(events[:19], RESET) if is_first else stream(events)


@pytest.fixture
async def responses(provider, start_proxy, stack):
    provider.play(store := Store("responses"))

    async def connect():
        client = openai.AsyncOpenAI(base_url=(await start_proxy()).base_url, api_key="k", max_retries=0)
        return await stack.enter_async_context(client)

    async def ask(client, said, **fields):
        async with client.responses.stream(model="m", input=said, **fields) as events:
            return await events.get_final_response()

    client = await connect()
    first = await ask(client, [QUESTION])
    assert first.output_text == ANSWER
    async with asyncio.timeout(5):
        while "n0" in store.threads:
            await asyncio.sleep(0.01)
    return store, connect, ask, client, first


@pytest.mark.parametrize("restarted", [False, True])
async def test_turn_two_sees_the_whole_answer_by_previous_response_id(responses, restarted):
    store, connect, ask, client, first = responses
    await ask(await connect() if restarted else client, "And then?", previous_response_id=first.id)
    assert store.contexts[-1] == ANSWER


async def test_turn_two_sees_the_whole_answer_by_item_reference_or_is_told_why_not(responses):
    store, connect, ask, client, first = responses
    said = [QUESTION, {"type": "item_reference", "id": first.output[0].id}, {"role": "user", "content": "And then?"}]
    await ask(client, said)
    assert store.contexts[-1] == ANSWER
    with pytest.raises(openai.ConflictError, match="previous_response_id"):
        await ask(await connect(), said)


async def test_a_replica_that_never_heard_of_the_resume_fails_clearly(responses, monkeypatch, tmp_path):
    _, connect, ask, _, first = responses
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "elsewhere"))
    with pytest.raises(openai.NotFoundError):
        await ask(await connect(), "And then?", previous_response_id=first.id)


async def test_the_saved_ids_hold_no_text_and_survive_half_a_line(responses, tmp_path):
    store, connect, ask, _, first = responses
    file = tmp_path / "streamward/resumed-ids.jsonl"
    assert "tide" not in file.read_text() and file.stat().st_mode & 0o777 == 0o600
    file.write_text(file.read_text() + '\n["127.0')
    await ask(await connect(), "And then?", previous_response_id=first.id)
    assert store.contexts[-1] == ANSWER


@pytest.mark.parametrize("restarted", [False, True])
async def test_a_thread_goes_on_from_the_whole_answer(provider, start_proxy, restarted):
    provider.play(store := Store("messages"))

    async def ask(server, said, thread):
        async with (
            anthropic.AsyncAnthropic(base_url=server.url, api_key="k", max_retries=0) as client,
            client.messages.stream(model="m", max_tokens=999, messages=[said], extra_body={"thread": thread}) as events,
        ):
            return await events.get_final_message()

    server = await start_proxy()
    first = await ask(server, QUESTION, {"type": "create"})
    assert first.content[0].text == ANSWER
    thread = {"type": "continue", "previous_message_id": first.id}
    await ask(await start_proxy() if restarted else server, {"role": "user", "content": "And then?"}, thread)
    assert store.contexts[-1] == ANSWER


async def test_a_conversation_is_not_resumed_and_the_error_says_why(provider, start_proxy, http):
    provider.play(Store("responses"))
    sent = {"model": "m", "input": [QUESTION], "stream": True, "conversation": "conv_1"}
    async with http.post((await start_proxy()).base_url + "/responses", json=sent) as response:
        last = json.loads((await response.text()).rpartition("data: ")[2])
    assert len(provider.requests) == 1
    assert "not resumed: the provider's conversation would hold both attempts" in last["error"]["message"]


async def test_deleting_a_resumed_response_deletes_what_holds_the_answer(responses):
    store, _, _, client, first = responses
    await client.responses.delete(first.id)
    assert store.threads == {}


def test_an_id_that_the_hosted_provider_does_not_know_is_not_guessed_to_be_a_local_spares():
    upstreams = {"main": {"url": HOSTED}, "spare": {"url": "http://127.0.0.1:11434/v1"}}
    request = {"model": "m", "input": "More.", "previous_response_id": "resp_gone"}
    unknown = error(400, "Previous response with id 'resp_gone' not found.")
    result = simulate(unknown, request=request, dialect=RESPONSES, upstreams=upstreams)
    assert (result.upstreams, result.status) == (["main"], 400)


def referring_to(*ids):
    return [QUESTION, *({"type": "item_reference", "id": one} for one in ids), {"role": "user", "content": "And then?"}]


async def test_another_key_gets_the_providers_answer_to_an_id_and_none_of_the_text(responses):
    store, _, ask, client, first = responses
    stranger = client.with_options(api_key="another")
    with pytest.raises(openai.NotFoundError):
        await ask(stranger, referring_to(first.output[0].id))
    with pytest.raises(openai.NotFoundError):
        await ask(stranger, "And then?", previous_response_id=first.id)
    await ask(client, referring_to(first.output[0].id))
    assert store.contexts[-1] == ANSWER


async def test_the_text_of_a_deleted_response_is_forgotten(responses):
    _, _, ask, client, first = responses
    await client.responses.delete(first.id)
    with pytest.raises(openai.NotFoundError):
        await ask(client, referring_to(first.output[0].id))


async def test_a_file_of_the_last_release_still_leads_to_the_whole_answer(responses, tmp_path):
    store, connect, ask, _, first = responses
    file = tmp_path / "streamward/resumed-ids.jsonl"
    lines = [json.loads(line) for line in file.read_text().splitlines() if line]
    assert "Bearer" not in file.read_text() and all(len(owner.split()[1]) == 32 for owner, *_ in lines)
    file.write_text("".join("\n" + json.dumps([owner.split()[0], *ids]) for owner, *ids in lines))
    await ask(await connect(), "And then?", previous_response_id=first.id)
    assert store.contexts[-1] == ANSWER


def test_the_file_of_ids_stays_within_its_limit_and_keeps_the_latest(monkeypatch, tmp_path):
    monkeypatch.setattr(resumed_ids, "MOST_BYTES", 2000)
    saved = [Successor("server", f"resp_{number}", "resp_whole") for number in range(200)]
    for successor in saved:
        resumed_ids.save([successor])
    (file,) = (tmp_path / "streamward").iterdir()
    assert file.stat().st_size <= 2000 and file.stat().st_mode & 0o777 == 0o600
    assert (kept := resumed_ids.load()) == saved[-len(kept) :] and len(kept) > 15


@pytest.mark.parametrize("events_before_the_cut", [1, 3, 6, 30])
def test_the_next_turn_names_reasoning_and_the_item_after_it_together_or_not_at_all(events_before_the_cut):
    teller, memory, asked = TELLERS["responses"], Memory(), {"model": "m", "stream": True}
    cut = stream(teller.events(Said(ANSWER, "Think of the Moon."))[:events_before_the_cut], 60.0, RESET)

    def rest(request):
        return stream(teller.events(Said(obedient(ANSWER, request), "Think of the Moon.", id="two")))

    first = simulate(cut, rest, request=asked | {"input": [QUESTION]}, dialect=RESPONSES, memory=memory, race="off")
    ids = [item["id"] for item in first.events[-1]["response"]["output"]]
    second = simulate(rest, request=asked | {"input": referring_to(*ids)}, dialect=RESPONSES, memory=memory)
    both, neither = referring_to("rs_two", "msg_two")[1:-1], [{"role": "assistant", "content": ANSWER}]
    assert second.requests[0].json["input"][1:-1] == (both if events_before_the_cut < 4 else neither)
