"""Writes frames as Ollama's lines."""

from streamward.wire.bare_json import LINES
from streamward.wire.chunks import ChunkWriter
from streamward.wire.failure import Failure
from streamward.wire.fields import filled, without
from streamward.wire.jsonio import Json, as_dict, as_dicts, as_str, loads_exactly
from streamward.wire.ollama.reader import REASONS
from streamward.wire.ollama.request import GenerateRequest
from streamward.wire.parts import Channel, Finish, Fragment, Frame, Part, Reason, Text, Usage

_WORDS = {reason: word for word, reason in REASONS.items()}
# Some clients demand a time, and the writer has no clock.
_NO_TIME = "1970-01-01T00:00:00Z"


def error_body(failure: Failure) -> Json:
    return {"error": failure.message}


class OllamaWriter(ChunkWriter):
    framing = LINES
    label_keys = ("model", "created_at")

    def blank_event(self) -> Json:
        said = {"response": ""} if self._is_generate else {"message": {"role": "assistant", "content": ""}}
        return {"model": self.request.model, "created_at": _NO_TIME, **said, "done": False}

    def rejoin(self) -> None:
        """The rest of an answer to /api/generate comes from /api/chat, in that route's form."""
        self.rewriting = self._is_generate

    def body(self, frames: list[Frame], given: bytes | None, mark: Json | None) -> bytes:
        if self._is_generate and given and b'"message":' in given:
            frames = [frame.edit(frame.parts) for frame in frames]
        return super().body(frames, given, mark)

    def revise(self, event: Json, parts: list[Part]) -> Json:
        texts = [part for part in parts if isinstance(part, Text)]
        answer = "".join(text.text for text in texts if text.channel is Channel.ANSWER)
        thought = "".join(text.text for text in texts if text.channel is not Channel.ANSWER)
        calls = [_call(part) for part in parts if isinstance(part, Fragment)]
        word = as_str(event.get("done_reason"))
        event = self._saying(without(event, "error", "done_reason"), answer, thought, calls) | {"done": False}
        for part in parts:
            if isinstance(part, Finish):
                stands = word and REASONS.get(word, Reason.OTHER) is part.reason
                event |= {"done": True, "done_reason": word if stands else _WORDS.get(part.reason, "stop")}
            elif isinstance(part, Usage):
                event |= filled(prompt_eval_count=part.prompt, eval_count=part.output)
        return event

    def fold(self, events: list[Json]) -> Json:
        said = [as_dict(event.get("message")) or event for event in events]
        answer = "".join(as_str(one.get("content") or one.get("response")) for one in said)
        thought = "".join(as_str(one.get("thinking")) for one in said)
        calls = [call for one in said for call in as_dicts(one.get("tool_calls"))]
        logprobs = [entry for event in events for entry in as_dicts(event.get("logprobs"))]
        last = events[-1] if events else self.blank_event()
        return self._saying(last, answer, thought, calls) | filled(logprobs=logprobs)

    def fail(self, failure: Failure, mark: Json | None) -> bytes:
        return self.failed(error_body(failure), mark)

    @property
    def _is_generate(self) -> bool:
        return isinstance(self.request, GenerateRequest)

    def _saying(self, event: Json, answer: str, thought: str, calls: list[Json]) -> Json:
        more = filled(thinking=thought, tool_calls=calls)
        if self._is_generate:
            return without(event, "message", "thinking", "tool_calls") | {"response": answer} | more
        message = {"role": "assistant"} | without(as_dict(event.get("message")), "thinking", "tool_calls")
        return event | {"message": message | {"content": answer} | more}


def _call(call: Fragment) -> Json:
    function = {"index": call.call, "name": call.name, "arguments": loads_exactly(call.arguments)}
    return filled(id=call.id) | {"function": function}
