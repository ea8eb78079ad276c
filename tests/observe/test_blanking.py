"""A provider's words show the cause of an error, and nothing of the prompt, the answer or a key."""

import json
import random
import re

import pytest

from streamward.demo.script import Reply, body, error, stream
from streamward.observe.account import account
from streamward.observe.blanking import BLANK
from streamward.wire import sse
from streamward.wire.dialects import dialect_at
from support.simulation import SHARED, ask, chat, simulate

PROMPT = (
    'Summarise the complaint of Marisol Quintero (marisol@clinic.example, 555 0142 7781): "my insulin\n'
    'pump failed twice last night". 患者对青霉素严重过敏. The order must be a refund.'
)


def words_for(message, request=None, **details):
    result = simulate(error(400, message), request=request or ask(PROMPT), **details)
    return account(result.turn)["attempts"][0]["words"]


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
        "<400> InvalidParameter: `tool calling` is not supported here",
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


ANSWER = "Your biopsy shows an early carcinoma, and surgery is advised soon"


def last_words(*replies, **details):
    return account(simulate(*replies, retry={"total": 1}, **details).turn)["attempts"][0]["words"]


def in_stream(message, *before):
    return stream(chat.opening(), *before, sse.encode({"error": {"message": message, "code": 500}}))


@pytest.mark.parametrize("told", [in_stream, lambda message: error(500, message), lambda message: error(400, message)])
@pytest.mark.parametrize(
    "quoting",
    [
        'unexpected tokens remaining in message header: Some("{}")',
        'unexpected tokens remaining in message header: Some("He said \\"no\\", but {}")',
        "the decoder choked on '{}' and stopped",
        "the decoder choked on `{}",
        'the decoder choked on {{"name": "note", "arguments": {{"text": "{}"}}}}',
        "the decoder choked on <tool_call><parameter=text>{}</parameter>",
        'the gateway says {{"error": {{"message": "bad output \\"{}\\""}}}}',
    ],
)
def test_output_that_only_the_error_holds_is_blanked(told, quoting):
    words = last_words(told(quoting.format(ANSWER)))
    assert words.startswith(quoting[:15]) and BLANK in words
    assert not {"biopsy", "carcinoma", "surgery", "soon"} & set(re.findall(r"\w+", words)), words


def test_output_that_a_server_lists_word_by_word_is_blanked():
    assert "biopsy" not in last_words(error(500, f"tokens remain in the header: {json.dumps(ANSWER.split())}"))


@pytest.mark.parametrize("said", [chat.text(ANSWER), chat.reasoning(ANSWER), chat.call("note", f'{{"a": "{ANSWER}')])
def test_what_the_error_shares_with_the_reply_is_blanked_in_any_wording(said):
    words = last_words(in_stream(f"Worker died after {ANSWER[5:]} on shard 2", said))
    assert words == f"Worker died after {BLANK} on shard 2"


@pytest.mark.parametrize("text", [ANSWER, "Yes", f"{ANSWER}\n\nMore of it."])
@pytest.mark.parametrize("streamed", [True, False])
def test_a_200_in_plain_text_is_not_shown(text, streamed):
    reply = Reply([text.encode()], headers={"content-type": "text/plain"})
    assert last_words(reply, request=ask(stream=streamed)).startswith(f"{BLANK} (the reply was plain text")


@pytest.mark.parametrize("told", [in_stream, lambda message: error(500, message)])
@pytest.mark.parametrize(
    "cause",
    [
        "Request failed during generation: shard 2 has crashed",
        "Error parsing the config: the disk is full",
        "AttributeError: 'NoneType' object has no attribute 'input_ids'",
        'litellm.APIError: {"type": "error", "error": {"type": "api_error", "message": "The GPU fell off the bus"}}',
        "[{'type': 'missing', 'loc': ('max_tokens',), 'msg': 'Field required'}]",
        "The users' pool isn't ready; it's loading",
        "<html><body><h1>503 Service Unavailable</h1> No server is available. </body></html>",
    ],
)
def test_a_cause_is_shown(told, cause):
    assert last_words(told(cause), request=ask(PROMPT)) == cause
