"""A provider's bytes in Ollama's and Gemini's own APIs. In both a call comes whole, and its arguments are an object."""

import json

from judge.streams import CACHED_TOKENS, OUTPUT_TOKENS, PROMPT_TOKENS, Event, most_deltas, pieces


def _whole_calls(answer):
    """A server can send no call that was cut short."""
    return [call for call in answer.calls if call.arguments.endswith("}")]


def _dumps(value):
    return json.dumps(value, separators=(",", ":"), ensure_ascii=False).encode()


class Ollama:
    name, content_type = "ollama", "application/x-ndjson"

    def events(self, answers, number, rng, habits, cites):
        (answer,) = answers
        events = [self._event({"content": "", "thinking": piece}) for piece in pieces(answer.reasoning, rng, 2)]
        events += [self._event({"content": piece}) for piece in pieces(answer.text, rng, most_deltas(habits))]
        events += [self._event({"content": "", "tool_calls": [call]}) for call in self._calls(answer)]
        return [*events, Event(_dumps(self._last({"content": ""}, answer)) + b"\n")]

    def _event(self, message):
        return Event(_dumps(self._line(message) | {"done": False}) + b"\n", has_output=True)

    def _line(self, message):
        return {"model": "m", "created_at": "2027-01-04T00:00:00Z", "message": {"role": "assistant"} | message}

    def _last(self, message, answer):
        counts = {"prompt_eval_count": PROMPT_TOKENS, "eval_count": OUTPUT_TOKENS}
        return self._line(message) | {"done": True, "done_reason": answer.finish} | counts

    def _calls(self, answer):
        return [
            {"id": call.id, "function": {"index": at, "name": call.name, "arguments": json.loads(call.arguments)}}
            for at, call in enumerate(_whole_calls(answer))
        ]

    def body(self, answers, number, rng):
        (answer,) = answers
        more = {"thinking": answer.reasoning, "tool_calls": self._calls(answer)}
        return _dumps(self._last({"content": answer.text} | {key: more[key] for key in more if more[key]}, answer))

    def error_body(self, code, words):
        return _dumps({"error": words})

    def error_event(self, code, words, number, rng):
        return self.error_body(code, words) + b"\n"


class Gemini:
    name, content_type = "gemini", "text/event-stream"
    finishes = {"stop": "STOP", "length": "MAX_TOKENS", "safety": "SAFETY"}  # noqa: RUF012
    statuses = {  # noqa: RUF012
        "rate_limit_error": (429, "RESOURCE_EXHAUSTED"),
        "server_error": (500, "INTERNAL"),
        "overloaded_error": (503, "UNAVAILABLE"),
        "invalid_request_error": (400, "INVALID_ARGUMENT"),
        "authentication_error": (401, "UNAUTHENTICATED"),
    }

    def events(self, answers, number, rng, habits, cites):
        (answer,) = answers
        parts = [{"text": piece, "thought": True} for piece in pieces(answer.reasoning, rng, 2)]
        parts += [{"text": piece} for piece in pieces(answer.text, rng, most_deltas(habits))]
        parts += self._calls(answer, habits.signs_calls)
        last = parts.pop() if parts and habits.finishes_with_output else {"text": ""}
        events = [Event(b"data: %b\n\n" % self._reply(number, [part]), has_output=True) for part in parts]
        return [*events, Event(b"data: %b\n\n" % self._reply(number, [last], answer), has_output=last != {"text": ""})]

    def _calls(self, answer, is_signed=False):
        return [
            {"functionCall": {"id": call.id, "name": call.name, "args": json.loads(call.arguments)}}
            | ({"thoughtSignature": f"signs {call.id}"} if is_signed and not at else {})
            for at, call in enumerate(_whole_calls(answer))
        ]

    def _reply(self, number, parts, finished=None):
        candidate = {"content": {"parts": parts, "role": "model"}, "index": 0}
        usage = {"promptTokenCount": PROMPT_TOKENS, "totalTokenCount": PROMPT_TOKENS}
        if finished:
            candidate["finishReason"] = self.finishes[finished.finish]
            usage["totalTokenCount"] += OUTPUT_TOKENS
            usage |= {"candidatesTokenCount": OUTPUT_TOKENS, "cachedContentTokenCount": CACHED_TOKENS}
        fields = {"usageMetadata": usage, "modelVersion": "m", "responseId": f"reply_{number}"}
        return _dumps({"candidates": [candidate]} | fields)

    def body(self, answers, number, rng):
        (answer,) = answers
        parts = [{"text": answer.reasoning, "thought": True}] * bool(answer.reasoning)
        return self._reply(number, parts + [{"text": answer.text}] * bool(answer.text) + self._calls(answer), answer)

    def _error(self, code, words):
        number, status = self.statuses.get(code, (502, "UNKNOWN"))
        return {"error": {"code": number, "message": words, "status": status}}

    def error_body(self, code, words):
        return _dumps(self._error(code, words))

    def error_event(self, code, words, number, rng):
        """In an event, or as bare JSON over several lines."""
        bare = json.dumps(self._error(code, words), indent=2).encode() + b"\n"
        return rng.choice([b"data: %b\n\n" % self.error_body(code, words), bare])


OLLAMA, GEMINI = Ollama(), Gemini()
