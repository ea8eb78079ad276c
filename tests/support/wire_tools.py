"""The wire layer alone: bytes to frames, frames to bytes, and what the official SDKs make of those."""

import json
from functools import cache

import anthropic
import httpx2
import openai

from streamward.wire.decoder import Decoder
from streamward.wire.dialects import DIALECTS
from support.tellers import TELLERS

DIALECT = {dialect.name: dialect for dialect in DIALECTS if dialect.name in TELLERS}
ASKED = {
    "chat": {"model": "m", "messages": []},
    "messages": {"model": "m", "messages": [], "max_tokens": 999},
    "responses": {"model": "m", "input": "Why?"},
}


def request_in(name, stream=True, **fields):
    data = ASKED[name] | {"stream": stream} | fields
    return DIALECT[name].request(json.dumps(data).encode(), data)


def decoded(name, chunks, stream=True):
    decoder = Decoder(DIALECT[name], request_in(name, stream), 16, 64, 200, {})
    return [frame for chunk in chunks for frame in decoder.feed(chunk)] + decoder.end(), decoder


def told(name, said, as_body=False):
    return [json.dumps(TELLERS[name].whole(said)).encode()] if as_body else TELLERS[name].events(said)


_next_reply = []


@cache
def _sdk(library):
    def reply(_):
        return httpx2.Response(200, content=_next_reply.pop(), headers={"content-type": "text/event-stream"})

    client = httpx2.Client(transport=httpx2.MockTransport(reply))
    return library(api_key="k", base_url="http://127.0.0.1:1", http_client=client)


def accumulated(name, wire):
    """The final object that the official SDK builds from a stream."""
    _next_reply.append(wire)
    if name == "messages":
        with _sdk(anthropic.Anthropic).messages.stream(**ASKED[name]) as stream:
            final = stream.get_final_message()
    elif name == "chat":
        with _sdk(openai.OpenAI).chat.completions.stream(**ASKED[name]) as stream:
            final = stream.get_final_completion()
    else:
        with _sdk(openai.OpenAI).responses.stream(**ASKED[name]) as stream:
            final = stream.get_final_response()
    return final.model_dump(warnings=False)


def text_and_calls(name, reply):
    if name == "chat":
        message = reply["choices"][0]["message"]
        calls = [call["function"] for call in message.get("tool_calls") or []]
        return message["content"] or "", [(call["name"], json.loads(call["arguments"])) for call in calls]
    if name == "messages":
        blocks = reply["content"]
        text = "".join(block["text"] for block in blocks if block["type"] == "text")
        return text, [(block["name"], block["input"]) for block in blocks if block["type"] == "tool_use"]
    items = reply["output"]
    text = "".join(part["text"] for item in items if item["type"] == "message" for part in item["content"])
    return text, [(item["name"], json.loads(item["arguments"])) for item in items if item["type"] == "function_call"]


ODD_VALUES = [None, True, 0, -1, 7, 1.5, "", "x", "\ud83d", "error", [], [None], [[]], [{}], {}, {"type": []}, 10**30]


def mutated(value, rng):
    """`value` with one thing inside it replaced or removed."""
    if not (isinstance(value, dict | list) and value) or rng.random() < 0.1:
        return rng.choice(ODD_VALUES)
    copy, key = value.copy(), rng.choice(list(value) if isinstance(value, dict) else range(len(value)))
    if rng.random() < 0.15:
        del copy[key]
    else:
        copy[key] = mutated(value[key], rng)
    return copy
