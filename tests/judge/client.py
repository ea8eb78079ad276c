"""Reads the bytes that a client got, as a strict SDK would, and without the product's readers."""

import json
from dataclasses import dataclass, field
from typing import NamedTuple

from judge.answers import Answer, Call

FINISHES = {
    **dict.fromkeys(["stop", "tool_calls", "end_turn", "tool_use", "STOP"], "stop"),
    **dict.fromkeys(["length", "max_tokens", "max_output_tokens", "MAX_TOKENS"], "length"),
    **dict.fromkeys(["content_filter", "refusal", "SAFETY"], "safety"),
}


class Wrong(Exception):
    """A broken promise: its kind, then any details."""


def require(condition, kind, *details):
    if not condition:
        raise Wrong(kind, *details)


def well_formed(condition, what):
    if not condition:
        raise Wrong(f"malformed: {what}")


class Counts(NamedTuple):
    """A reply's usage. `prompt` includes `cached`."""

    prompt: int
    cached: int
    output: int
    total: int | None = None


@dataclass
class Reading:
    """All that a client makes of a reply."""

    status: int
    choices: dict[int, Answer] = field(default_factory=dict)
    #: The message of the error that its SDK raises; empty if the body just broke off.
    error: str | None = None
    #: By the id of the call.
    call_signatures: dict = field(default_factory=dict)
    #: The text and the signature of each block of reasoning.
    thoughts: list[tuple[str, str]] = field(default_factory=list)
    citations: list[str] = field(default_factory=list)
    #: The id with which the client would go on.
    id: str = field(default="", compare=False)
    #: The ids of the items of a response that hold its text.
    items: list[str] = field(default_factory=list, compare=False)
    mark: dict | None = None
    usage: Counts | None = None
    #: The server put a finish reason on every chunk, so the client may get several, as it would with no proxy.
    takes_many_finishes: bool = False

    def choice(self, index=0):
        return self.choices.get(index) or self.choices.setdefault(index, Answer(finish=None))


def read(dialect, is_streamed, status, wire, takes_many_finishes=False):
    reading = Reading(status, takes_many_finishes=takes_many_finishes)
    try:
        if status != 200:
            error = json.loads(wire)["error"]
            reading.error = error if dialect == "ollama" else error["message"]
        elif dialect in NATIVE:
            _read_native(dialect, is_streamed, wire, reading)
        elif is_streamed:
            _read_stream(dialect, wire, reading)
        elif "id" in (body := json.loads(wire.strip() or "{}")):
            reading.id, reading.mark = body["id"], _mark_in(body)
            BODIES[dialect](body, reading)
        else:
            reading.error = ""
    except (LookupError, TypeError, ValueError) as error:
        raise Wrong("malformed: an SDK would crash", repr(error)) from error
    if reading.error is not None:  # a heartbeat opens the first choice, which says nothing if an error follows
        reading.choices = {index: one for index, one in reading.choices.items() if one != Answer(finish=None)}
    else:
        require(reading.choices and all(c.finish for c in reading.choices.values()), "ends with no finish or error")
    return reading


def data_lines(wire):
    return [line[5:].strip() for line in wire.split(b"\n") if line.startswith(b"data:")]


def _read_stream(dialect, wire, reading):
    wire = wire.replace(b"\r\n", b"\n")
    well_formed(wire.endswith(b"\n\n"), "half an event")
    lines = data_lines(wire)
    while lines and lines[-1] == b"[DONE]":
        lines.pop()
    events = json.loads(b"[" + b",".join(lines) + b"]")
    for event in events[-2:]:
        reading.mark = _mark_in(event) or reading.mark
    while events and (error := _error_of(events[-1])):
        reading.error = error["message"]
        events.pop()
    well_formed(not any(map(_error_of, events)), "events after an error")
    if dialect == "chat" and reading.error is None:
        well_formed(data_lines(wire)[-1] == b"[DONE]", "no [DONE]")
    STREAMS[dialect](events, reading)


def _error_of(event):
    if event.get("type") == "response.failed":
        return event["response"]["error"]
    return event.get("error") or (event if event.get("type") == "error" else None)


def _chat_stream(events, reading):
    for event in events:
        well_formed(event["id"] in ("", reading.id) or not reading.id, "a second id")
        reading.id = reading.id or event["id"]
        for choice in event["choices"]:
            _chat_choice(choice, choice["delta"], reading)
        reading.usage = _openai_counts(event.get("usage"), "prompt", "completion") or reading.usage


def _chat_body(body, reading):
    for choice in body["choices"]:
        _chat_choice(choice, choice["message"], reading)
    reading.usage = _openai_counts(body.get("usage"), "prompt", "completion")


def _openai_counts(usage, sent, written):
    if not usage:
        return None
    cached = (usage.get(f"{sent}_tokens_details") or {}).get("cached_tokens") or 0
    return Counts(usage[f"{sent}_tokens"], cached, usage[f"{written}_tokens"], usage["total_tokens"])


def _chat_choice(choice, delta, reading):
    answer = reading.choice(choice["index"])
    text, fragments = delta.get("content") or "", delta.get("tool_calls") or ()
    is_late = answer.finish and (text or fragments or choice.get("finish_reason"))
    well_formed(not is_late or reading.takes_many_finishes, "more after the finish")
    answer.text += text
    answer.reasoning += delta.get("reasoning_content") or ""
    reading.citations += delta.get("citations") or ()
    for detail in delta.get("reasoning_details") or ():
        thought, signature = reading.thoughts.pop() if reading.thoughts else ("", "")
        reading.thoughts.append((thought + detail.get("text", ""), detail.get("signature", signature)))
    for fragment in fragments:
        calls, at = list(answer.calls), fragment.get("index", len(answer.calls))
        if at == len(calls):
            calls.append(Call("", ""))
        tool, old = fragment.get("function") or fragment.get("custom") or {}, calls[at]
        arguments = tool.get("arguments") or tool.get("input") or ""
        name, id = tool.get("name") or "", fragment.get("id") or ""
        calls[at] = Call(old.name + name, old.arguments + arguments, old.id + id)
        answer.calls = tuple(calls)
        if extra := fragment.get("extra_content"):
            reading.call_signatures[calls[at].id] = extra["google"]["thought_signature"]
    if finish := choice.get("finish_reason"):
        answer.finish = FINISHES[finish]
        well_formed(finish != "tool_calls" or answer.calls or reading.error, "a tool-call finish with no call")


_DELTAS = {
    "text_delta": ("text", "text"),
    "thinking_delta": ("thinking", "thinking"),
    "signature_delta": ("thinking", "signature"),
    "input_json_delta": ("tool_use", "partial_json"),
}


def _messages_stream(events, reading):
    message, block, is_over = None, None, False
    for event in events:
        kind = event["type"]
        if kind == "ping":
            continue
        well_formed(not is_over, "events after message_stop")
        well_formed((kind == "message_start") == (message is None), "message_start is not first, and once")
        if kind == "message_start":
            message = event["message"]
        elif kind == "content_block_start":
            well_formed(block is None and event["index"] == len(message["content"]), "a block starts out of order")
            well_formed(not message["stop_reason"], "a block after the stop reason")
            message["content"].append(block := event["content_block"])
        elif kind in ("content_block_delta", "content_block_stop"):
            well_formed(block and event["index"] == len(message["content"]) - 1, "an event for no open block")
            if kind == "content_block_stop":
                block = None
            else:
                block_type, key = _DELTAS[event["delta"]["type"]]
                well_formed(block["type"] == block_type, "a delta of another type than its block")
                block[key] = block.get(key, "") + event["delta"][key]
        else:
            well_formed(block is None, "the message ends inside a block")
            is_over = kind == "message_stop"
            well_formed(is_over == bool(message["stop_reason"]), "the stop reason does not come once")
            message["stop_reason"] = message["stop_reason"] or event["delta"]["stop_reason"]
            message["usage"] |= {key: count for key, count in event.get("usage", {}).items() if count is not None}
    well_formed(is_over or reading.error is not None, "no message_stop")
    if message:
        reading.id = message["id"]
        _messages_body(message, reading)


def _messages_body(message, reading):
    answer = reading.choice()
    for block in message["content"]:
        if block["type"] == "text":
            answer.text += block["text"]
        elif block["type"] == "thinking":
            answer.reasoning += block["thinking"]
            reading.thoughts.append((block["thinking"], block.get("signature", "")))
        else:
            answer.calls += (Call(block["name"], block.get("partial_json") or json.dumps(block["input"]), block["id"]),)
    usage = message["usage"]
    cached = usage.get("cache_read_input_tokens") or 0
    reading.usage = Counts(usage["input_tokens"] + cached, cached, usage["output_tokens"])
    answer.finish = message["stop_reason"] and FINISHES[message["stop_reason"]]
    well_formed(message["stop_reason"] != "tool_use" or answer.calls, "a tool-call finish with no call")


def _responses_stream(events, reading):
    items, contents, open_items, open_parts, sequence, final = [], [], set(), set(), -1, None
    for position, event in enumerate(events):
        kind = event["type"].removeprefix("response.")
        well_formed(final is None, "events after the final one")
        well_formed((kind == "created") == (position == 0), "response.created is not first, and once")
        well_formed(event["sequence_number"] >= sequence, "sequence numbers go back")
        sequence, at = event["sequence_number"], event.get("output_index")
        if kind in ("completed", "incomplete"):
            final = event["response"]
        elif kind == "output_item.added":
            well_formed(at == len(items), "an item is added out of order")
            well_formed(all(item["id"] != event["item"]["id"] for item in items), "two items with one id")
            items.append(event["item"])
            contents.append(_content_of(event["item"]))
            open_items.add(at)
        elif at is not None:
            id = event.get("item_id") or event["item"]["id"]
            well_formed(at in open_items and id == items[at]["id"], "an event for no open item")
            part = (at, event.get("content_index", event.get("summary_index")))
            if kind == "output_item.done":
                well_formed(_content_of(event["item"]) == contents[at], "an item differs from its deltas")
                items[at] = event["item"]
                open_items.remove(at)
            elif kind.endswith("part.added"):
                open_parts.add(part)
            else:
                well_formed(part[1] is None or part in open_parts, "an event for no open part")
                if kind.endswith(".delta"):
                    contents[at] += event["delta"]
                elif kind.endswith("part.done"):
                    open_parts.remove(part)
                else:
                    whole = event.get("text", event.get("arguments", event.get("input")))
                    well_formed(contents[at].endswith(whole), "a done event differs from its deltas")
    if final is None:
        return _read_items(items, contents, reading)
    well_formed(not open_items and not open_parts, "the response ends inside an item")
    well_formed(list(map(_content_of, final["output"])) == contents, "the final output differs from the events")
    reading.id = final["id"]
    return _responses_body(final, reading)


def _responses_body(response, reading):
    _read_items(response["output"], map(_content_of, response["output"]), reading)
    reading.usage = _openai_counts(response.get("usage"), "input", "output")
    is_complete = response["status"] == "completed"
    reading.choice().finish = "stop" if is_complete else FINISHES[response["incomplete_details"]["reason"]]


def _content_of(item):
    if item["type"] in ("message", "reasoning"):
        return "".join(part["text"] for part in item.get("content") or item.get("summary") or ())
    return item["arguments" if item["type"] == "function_call" else "input"]


def _read_items(items, contents, reading):
    answer = reading.choice()
    for item, content in zip(items, contents, strict=True):
        if item["type"] == "message":
            answer.text += content
            reading.items.append(item["id"])
        elif item["type"] == "reasoning":
            answer.reasoning += content
            reading.thoughts.append((content, item.get("encrypted_content") or ""))
        else:
            answer.calls += (Call(item["name"], content, item["call_id"]),)


def _read_native(dialect, is_streamed, wire, reading):
    if not is_streamed:
        replies = [json.loads(wire.strip() or "{}")]
        reading.error = None if replies[0].keys() & {"done", "candidates"} else ""
    elif dialect == "ollama":  # the Python SDK raises on a blank line
        well_formed(wire.endswith(b"\n"), "half an event")
        replies = [json.loads(line) for line in wire.split(b"\n")[:-1]]
    else:  # it raises on a comment, and an older JavaScript one misses an error that is not bare JSON
        *events, bare = wire.replace(b"\r\n", b"\n").split(b"\n\n")
        well_formed(all(event.startswith(b"data:") for event in events), "a line that is not data")
        replies = [json.loads(event[5:]) for event in events]
        well_formed(not any("error" in reply for reply in replies), "an error inside an event")
        replies += [json.loads(bare)] if bare.strip() else []
    reading.mark = _mark_in(replies[-1]) if replies else None
    if is_streamed and replies and (error := replies[-1].get("error")):
        reading.error = error if dialect == "ollama" else error["message"]
    for reply in replies[: None if reading.error is None else -1]:
        well_formed(not reading.choice().finish, "more after the finish")
        NATIVE[dialect](reply, reading.choice(), reading)


def _ollama_reply(reply, answer, reading):
    message = reply["message"]
    answer.text += message["content"]
    answer.reasoning += message.get("thinking") or ""
    for call in message.get("tool_calls") or ():
        answer.calls += (_call_with_object(call["function"]["name"], call["function"]["arguments"], call),)
    if reply["done"]:
        answer.finish = FINISHES[reply["done_reason"]]
        if "eval_count" in reply:
            reading.usage = Counts(reply.get("prompt_eval_count", 0), 0, reply["eval_count"])


def _gemini_reply(reply, answer, reading):
    (candidate,) = reply["candidates"]
    for part in candidate.get("content", {}).get("parts", ()):
        if call := part.get("functionCall"):
            answer.calls += (_call_with_object(call["name"], call["args"], call),)
            if "thoughtSignature" in part and part["thoughtSignature"].startswith("signs"):
                reading.call_signatures[call["id"]] = part["thoughtSignature"]
        elif part.get("thought"):
            answer.reasoning += part["text"]
        else:
            answer.text += part["text"]
    answer.finish = FINISHES[candidate["finishReason"]] if "finishReason" in candidate else None
    if answer.finish and (usage := reply.get("usageMetadata")):
        output = usage.get("candidatesTokenCount", 0) + usage.get("thoughtsTokenCount", 0)
        cached = usage.get("cachedContentTokenCount", 0)
        reading.usage = Counts(usage.get("promptTokenCount", 0), cached, output, usage["totalTokenCount"])


def _call_with_object(name, arguments, call):
    well_formed(isinstance(arguments, dict), "arguments that are no object")
    return Call(name, json.dumps(arguments), call.get("id", ""))


NATIVE = {"ollama": _ollama_reply, "gemini": _gemini_reply}
STREAMS = {"chat": _chat_stream, "messages": _messages_stream, "responses": _responses_stream}
BODIES = {"chat": _chat_body, "messages": _messages_body, "responses": _responses_body}


def _mark_in(reply):
    """The mark, less the cost of all attempts: that depends on how much of a discarded one had arrived."""
    return {key: value for key, value in reply.get("streamward", {}).items() if key != "total_usage"} or None
