"""One reply, told in each of the three dialects as its provider would tell it."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, Protocol

from streamward.demo.script import DONE, ChatScript, split
from streamward.wire import sse
from streamward.wire.jsonio import Json, loads


@dataclass(frozen=True)
class Said:
    """What a model says in one reply."""

    text: str = ""
    reasoning: str = ""
    #: The name and arguments of each tool call.
    calls: tuple[tuple[str, str], ...] = ()
    finish: Literal["stop", "length"] = "stop"
    #: Goes into every id, as two replies never share one.
    id: str = "one"
    size: int = 4
    prompt_tokens: int = 20

    @property
    def output_tokens(self) -> int:
        return (len(self.text + self.reasoning) + sum(len(arguments) for _, arguments in self.calls) + 3) // 4

    @property
    def signature(self) -> str:
        return f"sealed-{self.id}-{len(self.reasoning)}"


class Teller(Protocol):
    path: str
    #: Bytes that show the connection to be alive, and nothing more.
    keep_alive: bytes

    def events(self, said: Said) -> list[bytes]: ...

    def whole(self, said: Said) -> Json: ...

    def error_event(self, message: str, code: str) -> bytes: ...


class ChatTeller:
    path = "/chat/completions"
    keep_alive = b": keep-alive\n\n"

    def events(self, said: Said) -> list[bytes]:
        script = ChatScript(f"chatcmpl-{said.id}")
        events = [script.opening(), *script.reasoning(said.reasoning, said.size), *script.text(said.text, said.size)]
        for index, (name, arguments) in enumerate(said.calls):
            events += script.call(name, arguments, index, said.size)
        return [
            *events,
            script.chunk(finish=self._finish(said)),
            script.usage(said.prompt_tokens, said.output_tokens),
            DONE,
        ]

    def whole(self, said: Said) -> Json:
        calls = [
            {"id": f"call_{index}", "type": "function", "function": {"name": name, "arguments": arguments}}
            for index, (name, arguments) in enumerate(said.calls)
        ]
        extra = {key: value for key, value in (("reasoning_content", said.reasoning), ("tool_calls", calls)) if value}
        reply = ChatScript(f"chatcmpl-{said.id}").completion(said.text or None, self._finish(said), **extra)
        counts = {"prompt_tokens": said.prompt_tokens, "completion_tokens": said.output_tokens}
        return reply | {"usage": counts | {"total_tokens": said.prompt_tokens + said.output_tokens}}

    def error_event(self, message: str, code: str) -> bytes:
        return sse.encode({"error": {"message": message, "type": code, "code": code}})

    def _finish(self, said: Said) -> str:
        return "tool_calls" if said.calls and said.finish == "stop" else said.finish


def _named(event: Json) -> bytes:
    return sse.encode(event, event["type"])


class MessagesTeller:
    path = "/messages"
    keep_alive = _named({"type": "ping"})

    def events(self, said: Said) -> list[bytes]:
        opening = self._message(said) | {"usage": {"input_tokens": said.prompt_tokens, "output_tokens": 1}}
        events: list[Json] = [{"type": "message_start", "message": opening}]
        for index, (start, deltas) in enumerate(self._blocks(said)):
            events.append({"type": "content_block_start", "index": index, "content_block": start})
            events += [{"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas]
            events.append({"type": "content_block_stop", "index": index})
        events += [
            {"type": "message_delta", "delta": self._stop(said), "usage": self._usage(said)},
            {"type": "message_stop"},
        ]
        return list(map(_named, events))

    def whole(self, said: Said) -> Json:
        inputs = (loads(arguments.encode() or b"{}") for _, arguments in said.calls)
        filled: dict[str, Json] = {
            "thinking": {"thinking": said.reasoning, "signature": said.signature},
            "text": {"text": said.text},
        }
        content = [start | (filled.get(start["type"]) or {"input": next(inputs)}) for start, _ in self._blocks(said)]
        return self._message(said) | self._stop(said) | {"content": content, "usage": self._usage(said)}

    def error_event(self, message: str, code: str) -> bytes:
        return _named({"type": "error", "error": {"type": code, "message": message}})

    def _message(self, said: Said) -> Json:
        known = {"id": f"msg_{said.id}", "type": "message", "role": "assistant", "model": "scripted"}
        return {**known, "content": [], "stop_reason": None, "stop_sequence": None}

    def _stop(self, said: Said) -> Json:
        reason = "max_tokens" if said.finish == "length" else "tool_use" if said.calls else "end_turn"
        return {"stop_reason": reason, "stop_sequence": None}

    def _usage(self, said: Said) -> Json:
        return {"input_tokens": said.prompt_tokens, "output_tokens": said.output_tokens}

    def _blocks(self, said: Said) -> Iterator[tuple[Json, list[Json]]]:
        def deltas(kind: str, key: str, text: str) -> list[Json]:
            return [{"type": kind, key: piece} for piece in split(text, said.size)]

        if said.reasoning:
            signature = {"type": "signature_delta", "signature": said.signature}
            yield (
                {"type": "thinking", "thinking": "", "signature": ""},
                [*deltas("thinking_delta", "thinking", said.reasoning), signature],
            )
        if said.text:
            yield {"type": "text", "text": ""}, deltas("text_delta", "text", said.text)
        for index, (name, arguments) in enumerate(said.calls):
            start = {"type": "tool_use", "id": f"toolu_{said.id}_{index}", "name": name, "input": {}}
            yield start, deltas("input_json_delta", "partial_json", arguments)


class ResponsesTeller:
    path = "/responses"
    keep_alive = b": keep-alive\n\n"

    def events(self, said: Said) -> list[bytes]:
        reply = self.whole(said)
        begun: Json = reply | {"status": "in_progress", "output": [], "usage": None, "incomplete_details": None}
        events: list[Json] = [{"type": f"response.{step}", "response": begun} for step in ("created", "in_progress")]
        for index, item in enumerate(reply["output"]):
            events += [event | {"output_index": index} for event in self._item_events(item, said)]
        events.append({"type": f"response.{reply['status']}", "response": reply})
        return [_named(event | {"sequence_number": number}) for number, event in enumerate(events)]

    def whole(self, said: Said) -> Json:
        output: list[Json] = []
        if said.reasoning:
            summary = [{"type": "summary_text", "text": said.reasoning}]
            output.append(
                {"id": f"rs_{said.id}", "type": "reasoning", "summary": summary, "encrypted_content": said.signature}
            )
        if said.text:
            content = [{"type": "output_text", "text": said.text, "annotations": [], "logprobs": []}]
            output.append(
                {
                    "id": f"msg_{said.id}",
                    "type": "message",
                    "role": "assistant",
                    "status": "completed",
                    "content": content,
                }
            )
        for index, (name, arguments) in enumerate(said.calls):
            ids = {"id": f"fc_{said.id}_{index}", "call_id": f"call_{said.id}_{index}"}
            output.append({**ids, "type": "function_call", "status": "completed", "name": name, "arguments": arguments})
        cut = said.finish == "length"
        return {
            "id": f"resp_{said.id}",
            "object": "response",
            "created_at": 1_800_000_000,
            "model": "scripted",
            "status": "incomplete" if cut else "completed",
            "error": None,
            "incomplete_details": {"reason": "max_output_tokens"} if cut else None,
            "output": output,
            "usage": {
                "input_tokens": said.prompt_tokens,
                "input_tokens_details": {"cached_tokens": 0},
                "output_tokens": said.output_tokens,
                "output_tokens_details": {"reasoning_tokens": 0},
                "total_tokens": said.prompt_tokens + said.output_tokens,
            },
        }

    def error_event(self, message: str, code: str) -> bytes:
        return _named({"type": "error", "code": code, "message": message, "param": None, "sequence_number": 0})

    def _item_events(self, item: Json, said: Said) -> Iterator[Json]:
        at: Json = {"item_id": item["id"]}
        begun: Json
        if item["type"] == "function_call":
            begun, stem = {"arguments": ""}, "function_call_arguments"
            part, frame = None, ""
        elif item["type"] == "message":
            begun, stem = {"content": []}, "output_text"
            part, frame = item["content"][0], "content_part"
            at |= {"content_index": 0, "logprobs": []}
        else:
            begun, stem = {"summary": [], "encrypted_content": None}, "reasoning_summary_text"
            part, frame = item["summary"][0], "reasoning_summary_part"
            at |= {"summary_index": 0}
        key, text = ("text", part["text"]) if part else ("arguments", item["arguments"])
        yield {"type": "response.output_item.added", "item": {**item, **begun, "status": "in_progress"}}
        if part:
            yield {"type": f"response.{frame}.added", **at, "part": part | {"text": ""}}
        yield from ({"type": f"response.{stem}.delta", **at, "delta": piece} for piece in split(text, said.size))
        yield {"type": f"response.{stem}.done", **at, key: text}
        if part:
            yield {"type": f"response.{frame}.done", **at, "part": part}
        yield {"type": "response.output_item.done", "item": item}


TELLERS: dict[str, Teller] = {"chat": ChatTeller(), "responses": ResponsesTeller(), "messages": MessagesTeller()}
