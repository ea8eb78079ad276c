"""A key that the proxy holds does not reach a client in an upstream's error."""

import gzip
import json

import pytest

from streamward.demo.script import Reply, body, error, stream
from support.simulation import ask, chat

KEY = "sk-held/0123456789"
WORDS = f"Consumer 'api_key:{KEY}' has been suspended. Ask for access"
ERROR = json.dumps({"error": {"message": WORDS, "code": "invalid_api_key"}}).encode()
MASKED = WORDS.replace(KEY, "*" * len(KEY))
MIDDLE = ERROR.index(b"0123")


@pytest.fixture
def answer(start_proxy, provider, http):
    async def send(reply, path="/chat/completions", **settings):
        provider.play(reply)
        upstreams = {"main": {"url": provider.url, "api_key_env": "KEY"}}
        proxy = await start_proxy({"KEY": KEY}, upstreams=upstreams, **settings)
        async with http.post(proxy.base_url + path, json=ask()) as response:
            return await response.text()

    return send


@pytest.mark.parametrize("way", [{}, {"mode": "observe"}, {"path": "/embeddings"}])
@pytest.mark.parametrize(
    "reply",
    [
        body(ERROR.replace(b"/", b"\\/"), 403),
        Reply([ERROR[:MIDDLE], 0.01, ERROR[MIDDLE:]], 403, {"content-type": "application/json"}),
        body(gzip.compress(ERROR), 403, content_encoding="gzip"),
    ],
    ids=["escaped", "split", "compressed"],
)
async def test_the_key_is_starred_out_and_the_other_words_stay(answer, reply, way):
    message = json.loads(await answer(reply, **way))["error"]["message"]
    assert message.replace("*", "") == WORDS.replace(KEY, "")


async def test_an_error_that_ends_as_the_key_begins_loses_nothing(answer):
    assert await answer(body(WORDS.encode(), 403), "/embeddings") == MASKED


async def test_the_key_is_starred_out_of_an_error_inside_a_stream(answer):
    text = await answer(stream(chat.opening(), chat.text("Once upon a time. " * 9), 0.01, b"data: %b\n\n" % ERROR))
    assert MASKED in text and KEY not in text


async def test_an_error_with_no_key_in_it_passes_unchanged(answer):
    assert await answer(reply := error(404, "No such model."), "/embeddings") == reply.steps[0].decode()
