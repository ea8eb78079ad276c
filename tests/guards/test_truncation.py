"""Ollama drops the start of a long prompt, and answers as if all were well."""

import random

import pytest

from streamward.demo.script import DONE, body, error, stream
from streamward.observe.account import account
from support.native import GENERATE, OLLAMA
from support.simulation import ask, chat, config_of, simulate
from support.tellers import Said

WORDS = " ".join(random.Random(0).choices(["the", "server", "reads", "each", "file", "before", "it", "starts"], k=6000))
TOLD = "read 4,096 tokens of a prompt that has at least 6,000"
FIX = "OLLAMA_CONTEXT_LENGTH"
NO_USER = error(500, "no user query found in messages")


def counted(tokens, **fields):
    usage = chat.chunk(choices=[], usage={"prompt_tokens": tokens, "completion_tokens": 3}, **fields)
    return stream(chat.opening(), chat.text("I see no files."), chat.chunk(finish="stop"), usage, DONE)


@pytest.mark.parametrize("form", [OLLAMA, GENERATE], ids=repr)
@pytest.mark.parametrize("streamed", [True, False])
def test_the_reply_goes_on_marked_with_the_fix(form, streamed):
    result = form.turn(
        Said("I see no files.", prompt_tokens=4096), request=form.request(WORDS, streamed), streamed=streamed
    )
    heard = form.heard(result)
    assert (heard.text, heard.mark["repairs"], len(result.requests)) == ("I see no files.", ["prompt_truncated"], 1)
    assert TOLD in heard.mark["advice"] and FIX in account(result.turn)["advice"]


@pytest.mark.parametrize(
    ("provider", "fingerprint", "is_marked"),
    [("ollama", "", True), (None, "fp_ollama", True), (None, "fp_44709d", False)],
)
def test_on_its_v1_routes_ollama_is_known_by_the_config_or_by_its_fingerprint(provider, fingerprint, is_marked):
    result = simulate(counted(4096, system_fingerprint=fingerprint), request=ask(WORDS), provider=provider)
    assert (result.mark is not None) == is_marked


@pytest.mark.parametrize(
    ("message", "tokens"),
    [
        ({"role": "user", "content": WORDS}, 6010),
        ({"role": "user", "content": "What is this?", "images": ["iVBOR" + "A" * 200_000]}, 300),
        ({"role": "assistant", "content": "Yes.", "thinking": WORDS}, 300),
        ({"role": "assistant", "content": f"<think>{WORDS}</think>Yes."}, 300),
        ({"role": "user", "content": ("-" * 60 + " " * 40 + "\n") * 300}, 700),
        ({"role": "user", "content": "服务器在启动之前读取每个文件" * 500}, 3000),
    ],
    ids=["prose", "image", "reasoning", "tagged-reasoning", "rules", "chinese"],
)
def test_a_prompt_that_is_large_in_bytes_and_small_in_tokens_is_not_marked(message, tokens):
    result = OLLAMA.turn(Said("Fine.", prompt_tokens=tokens), request=OLLAMA.request(messages=[message]))
    assert OLLAMA.heard(result).mark is None


@pytest.mark.parametrize("streamed", [True, False])
def test_strict_makes_it_an_overflow(streamed):
    whole = body(chat.completion("I see no files.") | {"usage": {"prompt_tokens": 4096, "completion_tokens": 3}})
    config = config_of(provider="ollama", guards={"dropped_prompt": "strict"})
    result = simulate(counted(4096) if streamed else whole, request=ask(WORDS, stream=streamed), config=config)
    assert (result.status, result.error["code"], result.finishes) == (
        200 if streamed else 400,
        "context_length_exceeded",
        [],
    )
    assert TOLD in result.error["message"] and FIX in result.error["message"] and len(result.requests) == 1


def test_off_leaves_the_reply_alone():
    config = config_of(provider="ollama", guards={"dropped_prompt": "off"})
    assert simulate(counted(4096), request=ask(WORDS), config=config).mark is None


def test_a_template_that_misses_the_users_message_tells_of_an_overflow_only_if_the_request_has_one():
    result = simulate(NO_USER, request=ask(WORDS), provider="ollama")
    assert (result.status, result.error["code"], len(result.requests)) == (400, "context_length_exceeded", 1)
    assert result.error["message"].startswith("no user query found") and FIX in result.error["message"]
    result = simulate(NO_USER, request=ask(messages=[{"role": "system", "content": WORDS}]), provider="ollama")
    assert result.status == 500
