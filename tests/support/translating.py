"""Turns with a client of one API and targets of others, and what the official SDKs make of the replies."""

import itertools
import json
from dataclasses import dataclass, field

from streamward.demo.script import body, stream
from support.simulation import config_of, simulate
from support.tellers import TELLERS
from support.wire_tools import DIALECT, accumulated

APIS = ("chat", "responses", "messages")
#: The client's API and the target's.
PAIRS = list(itertools.permutations(APIS, 2))
SCHEMA = {"type": "object", "properties": {"path": {"type": "string"}}, "required": ["path"]}
_TOOLS = {
    "chat": {"type": "function", "function": {"name": "ls", "description": "Lists.", "parameters": SCHEMA}},
    "responses": {"type": "function", "name": "ls", "description": "Lists.", "parameters": SCHEMA},
    "messages": {"name": "ls", "description": "Lists.", "input_schema": SCHEMA},
}
_USUAL = {"chat": {}, "responses": {"store": False}, "messages": {"max_tokens": 4096}}
_ENDINGS = {"end_turn": "stop", "stop_sequence": "stop", "tool_use": "tool_calls", "max_tokens": "length"}
_ENDINGS |= {"pause_turn": "length"}  # no other API can pause, and the answer is not finished
_ENDINGS |= {"refusal": "content_filter", "max_output_tokens": "length", "model_context_window_exceeded": "length"}


def history_key(api):
    return "input" if api == "responses" else "messages"


def asking(api, *history, stream=True, **fields):
    """A request with the tool `ls`. Its history is one question, unless one is given."""
    usage = {"stream_options": {"include_usage": True}} if api == "chat" and stream else {}
    said = {history_key(api): list(history) or [{"role": "user", "content": "What is here?"}]}
    return {"model": "m", "stream": stream, "tools": [_TOOLS[api]]} | said | _USUAL[api] | usage | fields


def speaking(*apis, **settings):
    """A config whose upstreams speak these APIs, and are named `main`, `spare` and `third`."""
    names = ("main", "spare", "third")
    upstreams = {
        name: {"url": f"https://{name}.example/v1", "api": api} for name, api in zip(names, apis, strict=False)
    }
    return config_of(upstreams=upstreams, **settings)


def says(api, said):
    """A script that tells `said` in this API, streamed if that is asked for."""
    teller = TELLERS[api]
    return lambda request: stream(teller.events(said)) if request.json.get("stream") else body(teller.whole(said))


def through(client, targets, *replies, request=None, **details):
    """Simulates a turn. `targets` is an API, or one for each upstream."""
    settings = details.pop("settings", {})
    config = speaking(*([targets] if isinstance(targets, str) else targets), **settings)
    return simulate(*replies, request=request or asking(client), dialect=DIALECT[client], config=config, **details)


def final(api, result):
    """The whole reply, as the SDK has it in the end."""
    return accumulated(api, result.wire) if result.head.is_stream else json.loads(result.wire)


@dataclass
class Gist:
    """What a reply says, in no API."""

    text: str = ""
    reasoning: str = ""
    calls: list = field(default_factory=list)
    ending: str = "stop"
    #: The whole prompt, the part of it that was cached, and the output.
    tokens: tuple = ()


def gist(api, reply):
    return {"chat": _chat_gist, "responses": _responses_gist, "messages": _messages_gist}[api](reply)


def parsed(arguments):
    try:
        return json.loads(arguments or "{}")
    except ValueError:
        return arguments


def _chat_gist(reply):
    choice, usage = reply["choices"][0], reply.get("usage")
    message = choice["message"]
    calls = [
        (call["function"]["name"], parsed(call["function"]["arguments"])) for call in message.get("tool_calls") or ()
    ]
    cached = usage and (usage.get("prompt_tokens_details") or {}).get("cached_tokens")
    tokens = (usage["prompt_tokens"], cached or 0, usage["completion_tokens"]) if usage else ()
    reasoning = message.get("reasoning_content") or ""
    return Gist(message.get("content") or "", reasoning, calls, choice["finish_reason"], tokens)


def _responses_gist(reply):
    def texts(kind):
        items = (item for item in reply["output"] if item["type"] == kind)
        parts = (part for item in items for part in (item.get("summary") or []) + (item.get("content") or []))
        return "".join(part.get("text") or part.get("refusal") or "" for part in parts)

    calls = [(item["name"], parsed(item["arguments"])) for item in reply["output"] if item["type"] == "function_call"]
    why, usage = (reply.get("incomplete_details") or {}).get("reason"), reply.get("usage")
    cached = usage and (usage.get("input_tokens_details") or {}).get("cached_tokens")
    tokens = (usage["input_tokens"], cached or 0, usage["output_tokens"]) if usage else ()
    ending = _ENDINGS.get(why, why) or ("tool_calls" if calls else "stop")
    return Gist(texts("message"), texts("reasoning"), calls, ending, tokens)


def _messages_gist(reply):
    blocks, usage = reply["content"], reply["usage"]
    text, reasoning = (
        "".join(block[kind] for block in blocks if block["type"] == kind) for kind in ("text", "thinking")
    )
    calls = [(block["name"], block["input"]) for block in blocks if block["type"] == "tool_use"]
    cached = usage.get("cache_read_input_tokens") or 0
    prompt = usage["input_tokens"] + cached + (usage.get("cache_creation_input_tokens") or 0)
    ending = _ENDINGS.get(reply["stop_reason"], reply["stop_reason"])
    return Gist(text, reasoning, calls, ending, (prompt, cached, usage["output_tokens"]))


def without_nulls(value):
    if isinstance(value, dict):
        return {key: without_nulls(item) for key, item in value.items() if item is not None}
    return [without_nulls(item) for item in value] if isinstance(value, list) else value


def next_turn(api, request, reply):
    """The request that an agent sends next: the reply as it got it, and a result for each call or a new question."""
    reply = without_nulls(reply)
    if api == "chat":
        said = [reply["choices"][0]["message"]]
        results = [
            {"role": "tool", "tool_call_id": call["id"], "content": "a.txt"} for call in said[0].get("tool_calls", ())
        ]
    elif api == "responses":
        said = reply["output"]
        calls = [item["call_id"] for item in said if item["type"] == "function_call"]
        results = [{"type": "function_call_output", "call_id": id, "output": "a.txt"} for id in calls]
    else:
        said = [{"role": "assistant", "content": reply["content"]}]
        calls = [block["id"] for block in reply["content"] if block["type"] == "tool_use"]
        blocks = [{"type": "tool_result", "tool_use_id": id, "content": "a.txt"} for id in calls]
        results = [{"role": "user", "content": blocks}] if blocks else []
    key = history_key(api)
    return request | {key: [*request[key], *said, *(results or [{"role": "user", "content": "Go on."}])]}
