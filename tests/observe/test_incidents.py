"""From a request id to its cause, with nothing of the request or its keys on show."""

import asyncio
import io
import json
import random
import sys

import pytest

from streamward.demo.script import HANG, RESET, body, error, stream
from streamward.observe import log
from streamward.observe.account import account
from streamward.observe.blanking import BLANK
from streamward.observe.incidents import ROOMS
from streamward.observe.observer import Observer
from streamward.observe.text import ADVICE, printable
from streamward.turn.memory import Memory
from streamward.wire.dialects import dialect_at
from streamward.wire.failure import ErrorClass
from support.simulation import SHARED, ask, chat, simulate
from support.watching import Watcher

TRACE = "4bf92f3577b34da6a3ce929d0e0e4736"
PROMPT = (
    'Summarise the complaint of Marisol Quintero (marisol@clinic.example, 555 0142 7781): "my insulin\n'
    'pump failed twice last night". 患者对青霉素严重过敏. The order must be a refund.'
)


def words_for(message, request=None, **details):
    result = simulate(error(400, message), request=request or ask(PROMPT), **details)
    return account(result.turn)["attempts"][0]["words"]


async def test_an_errors_id_leads_to_the_providers_words_and_the_log_has_the_rest(provider, http, start_proxy):
    log.configure("json", out := io.StringIO())
    provider.play(
        error(503, "The cluster is overloaded.", x_request_id="req_first"),
        error(400, "Unknown voice 'hunter2'.", "invalid_voice", x_request_id="req_second"),
    )
    watcher = Watcher(http, await start_proxy())
    request_id = await watcher.turn({"traceparent": f"00-{TRACE}-00f067aa0ba902b7-01"}, voice="hunter2")
    told = await watcher.json(f"/streamward/incidents/{request_id.upper()}")
    assert [(one["provider_request_id"], one["code"], one["words"]) for one in told["attempts"]] == [
        ("req_first", "", "The cluster is overloaded."),
        ("req_second", "invalid_voice", f"Unknown voice '{BLANK}'."),
    ]
    assert told["gave_up_because"] == "the provider refused the request itself"
    assert (told["advice"], told["trace_id"]) == (ADVICE["bad_request"], TRACE)
    log.flush()
    line = json.loads(out.getvalue())
    assert line["attempts"] == [{key: one[key] for key in one if key != "words"} for one in told["attempts"]]
    assert all(words in line["message"] for words in ("req_second", "invalid_voice", TRACE, "refused the request"))
    assert "cluster" not in out.getvalue()
    for query in ("req_first", "CLUSTER overloaded", "invalid voice", TRACE, request_id[:6]):
        assert (await watcher.json(f"/streamward/incidents?q={query}"))["incidents"] == [told]
    assert (await watcher.json("/streamward/incidents?q=cluster+billing"))["incidents"] == []


async def test_the_id_of_a_clean_open_or_refused_request_is_known_too(provider, http, start_proxy):
    provider.play(chat.answer("Hi"), stream(chat.opening(), HANG))
    watcher = Watcher(http, await start_proxy())
    clean = await watcher.turn()
    hanging = asyncio.create_task(watcher.turn())
    open_ = (await watcher.stream(attempts=1))["request_id"]
    async with http.post(f"{watcher.server.base_url}/chat/completions", data="{") as response:
        refused = (await response.json())["streamward"]["request_id"]
    verdicts = [(await watcher.json(f"/streamward/incidents/{one}"))["verdict"] for one in (clean, open_, refused)]
    assert verdicts == ["clean", "open", "refused"]
    async with http.get(f"{watcher.server.url}/streamward/incidents/{'0' * 16}") as response:
        assert (response.status, (await response.json())["error"]["code"]) == (404, "unknown_request_id")
    assert not watcher.server.observer.tally.refusals["not_found"]
    hanging.cancel()


async def test_a_bug_in_the_observer_costs_the_client_nothing(provider, http, start_proxy, monkeypatch):
    monkeypatch.setattr("streamward.observe.observer.account", lambda turn: 1 / 0)
    provider.play(error(503, "Overloaded."), chat.answer("Hi"))
    server = await start_proxy()
    async with http.post(f"{server.base_url}/chat/completions", json=ask()) as response:
        assert (await response.read()).endswith(b"data: [DONE]\n\n")
    assert server.observer.tally.guard_faults["observer"] == 1


def test_neither_repairs_nor_one_clients_mistakes_push_a_failure_out():
    observer, failed = Observer(Memory()), simulate(error(503, "Overloaded.")).turn
    failed.report.id = "the-failure"
    observer.closed(failed)
    others = [(chat.answer("<think>Hm.</think>Hi"),), (error(429, "Slow."), chat.answer("Hi")), (error(400, "No."),)]
    for replies in [*others, (error(401, "Bad key."),)]:
        turn = simulate(*replies).turn
        for _ in range(ROOMS["failure"].kept):
            observer.closed(turn)
    assert observer.find("the-failure")["error"] == "overloaded"
    assert observer.incidents.newest_first()[-1]["request_id"] == "the-failure"
    assert [one["request_id"] for one in observer.incidents.search("failure")] == ["the-failure"]


def test_a_clean_turn_is_remembered_without_the_whole_of_a_huge_model_name():
    observer, name = Observer(Memory()), "m" * 100_000
    turn = simulate(chat.answer("Hi"), request=ask(model=name)).turn
    holders = sys.getrefcount(turn.report.model), sys.getrefcount(turn.report)
    observer.closed(turn)
    assert (sys.getrefcount(turn.report.model), sys.getrefcount(turn.report)) == holders
    assert observer.find(turn.report.id)["model"] == "m" * 99 + "…"


def test_a_mend_says_what_was_changed_and_why():
    call = {"id": "c1", "type": "function", "function": {"name": "ls", "arguments": "{}"}}
    request = ask(messages=[{"role": "assistant", "tool_calls": [call]}, {"role": "user", "content": "Go on"}])
    refusal = error(400, "An assistant message with 'tool_calls' must be followed by tool messages.")
    memory = Memory()
    first = account(simulate(refusal, chat.answer("Hi"), request=request, memory=memory).turn)
    later = account(simulate(chat.answer("Hi"), request=request, memory=memory).turn)
    assert "paired tool calls with results: rule call-without-result" in log.story(first)
    assert "paired tool calls with results: an earlier turn was refused for it" in log.story(later)
    assert first["advice"] == ADVICE["mend"]


@pytest.mark.parametrize(
    ("replies", "advice"),
    [
        ([None], "connect"),
        ([stream(chat.opening(), RESET)], "transport"),
        ([error(503, "Overloaded."), chat.answer("Hi")], "whole"),
    ],
)
def test_the_advice_follows_the_cause(replies, advice):
    assert account(simulate(*replies).turn)["advice"] == ADVICE[advice]


def test_every_error_class_has_advice():
    assert set(ErrorClass) <= ADVICE.keys()


@pytest.mark.parametrize(
    ("message", "private"),
    [
        (
            f"Input should be a valid list, got {PROMPT!r}",
            "Summarise Marisol Quintero clinic 0142 insulin night 青霉素",
        ),
        (f"Invalid: {json.dumps(json.dumps(PROMPT))}", "Marisol clinic 7781 insulin pump twice 青 9752 refund"),
        ("1 validation error: [input_value='Summarise the compl...must be a refund.']", "Summarise compl refund"),
        ("The term 'insulin' is blocked.", "insulin"),
        ("Blocked: found the name Quintero and marisol@clinic.example", "Quintero marisol clinic"),
        ("PII detected: 555 0142 7781", "555 0142 7781"),
        ("敏感内容: 青霉素严重过敏", "青霉素 过敏"),
        ("Flagged: MY INSULIN PUMP FAILED", "INSULIN PUMP"),
        ("Incorrect API key provided: sk-proj-********Zx9Q.", "Zx9Q sk-proj"),
        ("Key a81Kd0q7Lm2Xw93Tz5Vb64Rc1Ny8 has expired.", "a81Kd0q7"),
        ("Failed to parse input at pos 12: the model's own private answer", "private"),
    ],
)
def test_what_is_quoted_is_blanked(message, private):
    words = words_for(message)
    assert BLANK in words
    assert [piece for piece in private.split() if piece in words] == []


def test_any_long_stretch_is_blanked_however_the_provider_writes_it():
    rng = random.Random(5)
    vocabulary = ["apple", "naïve", "river", "o'clock", "stone", '"door"', "lamp", "x=1", "(wind)", "год", "winter"]
    for _ in range(60):
        prompt = "".join(
            word + rng.choice("   \n\t") + rng.choice(["", "", " "]) for word in rng.choices(vocabulary, k=30)
        )
        pieces = prompt.split(" ")
        start = rng.randrange(len(pieces) - 12)
        quoted = rng.choice([str, repr, json.dumps, str.upper])(" ".join(pieces[start : start + 12]))
        words = words_for(f"Rejected - {quoted} - at the edge", ask(prompt))
        assert words.startswith("Rejected - ") and words.endswith(" - at the edge")
        assert not any(char.isalpha() for char in words[11:-14]), (quoted, words)


def test_keys_and_short_messages_are_blanked_wherever_they_came_from():
    request = ask("fire bob", tools=[{"type": "mcp", "headers": {"X-Team": "plainwordsecret"}}])
    message = "Cannot do fire bob with plainwordsecret or lowercasekey"
    words = words_for(message, request, headers={"Authorization": "Bearer lowercasekey"})
    assert words == f"Cannot do {BLANK} with {BLANK} or {BLANK}"


@pytest.mark.parametrize(
    "message",
    [
        "Unsupported value: 'temperature' does not support 0.2 with this model. It must be a whole number.",
        "The model `gpt-4o-2024-08-06` does not exist or you don't have access to it.",
        "messages.0: role 'user' cannot come here. Quote req_011CSHoEeqs5C35K2UUqR7Fy to support.",
    ],
)
def test_words_that_quote_nothing_private_stay_whole(message):
    assert words_for(message, ask(PROMPT, model="gpt-4o-2024-08-06", temperature=0.2)) == message


def test_a_routers_wrapping_does_not_hide_the_providers_words():
    raw = json.dumps({"error": {"message": "top_k is not supported"}})
    result = simulate(body({"error": {"message": "Provider returned error", "metadata": {"raw": raw}}}, 400))
    assert account(result.turn)["attempts"][0]["words"] == "Provider returned error: top_k is not supported"


@pytest.mark.skipif(not SHARED.exists(), reason="needs the recordings")
def test_recorded_errors_stay_readable_beside_their_own_requests():
    shown = []
    for row in map(json.loads, (SHARED / "recordings/exchanges.jsonl").read_text().splitlines()):
        if row["status"] >= 400 and (dialect := dialect_at(row["path"].partition("?")[0])):
            request = json.loads(row["request"])
            if dialect.request(b"{}", request):
                turn = simulate(body(row["body"].encode(), row["status"]), request=request, dialect=dialect).turn
                shown.append(account(turn)["attempts"][0]["words"])
    assert len(shown) > 30
    assert sum(BLANK in words for words in shown) / len(shown) < 0.25


def test_spaces_of_any_script_are_shown_and_controls_are_not():
    assert printable("通义\u3000千问\u00a0\u202e\n\u2028") == "通义\u3000千问\u00a0\ufffd\ufffd\ufffd"
