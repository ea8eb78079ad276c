"""Writes frames as Gemini's events."""

import re

from streamward.wire.chunks import ChunkWriter
from streamward.wire.failure import Failure
from streamward.wire.fields import filled, without
from streamward.wire.gemini.porting import as_signature
from streamward.wire.gemini.reader import SIGNATURE, finish_word, is_text, is_whole_call, reason_of
from streamward.wire.gemini.request import framing_at
from streamward.wire.jsonio import Json, as_dict, as_dicts, as_int, as_str, dumps_whole, loads_exactly
from streamward.wire.parts import Channel, Finish, Fragment, Opaque, Part, Reason, Text, Usage
from streamward.wire.request import Request
from streamward.wire.sse import SSE
from streamward.wire.writer import mark_field

_RAISES_ON_AN_EVENT = re.compile(r"google-genai-sdk/(?:3\.(?:1[2-9]|[2-9]\d)|[4-9]\.|\d\d)")
_WORDS = {Reason.LENGTH: "MAX_TOKENS", Reason.FILTERED: "SAFETY"}
_STATUSES = {
    401: "UNAUTHENTICATED",
    403: "PERMISSION_DENIED",
    404: "NOT_FOUND",
    429: "RESOURCE_EXHAUSTED",
    503: "UNAVAILABLE",
    504: "DEADLINE_EXCEEDED",
}


def error_body(failure: Failure) -> Json:
    """The SDKs raise an error inside a stream only if its `code` is a number from 400 to 599."""
    own, code = failure.error or {}, failure.http_status
    status = as_str(own.get("status")) or _STATUSES.get(code, "INVALID_ARGUMENT" if code < 500 else "INTERNAL")
    return {"error": {"code": code, "message": failure.message, "status": status} | filled(details=own.get("details"))}


class GeminiWriter(ChunkWriter):
    identity_keys = ("responseId",)
    label_keys = ("modelVersion",)

    def __init__(self, request: Request) -> None:
        super().__init__(request)
        self.framing = framing_at(request.path)

    def blank_event(self) -> Json:
        """The SDK for Python leaves a reply out of its chat's history if any event of it has no part."""
        return {"candidates": [{"content": {"parts": [{"text": ""}], "role": "model"}, "index": 0}]}

    def shows(self, part: Part) -> bool:
        return super().shows(part) or (isinstance(part, Opaque) and bool(part.seal))

    def revise(self, event: Json, parts: list[Part]) -> Json:
        event, candidates = without(event, "error"), _by_index(event)
        owned: dict[int, list[Part]] = {index: [] for index in candidates}
        for part in parts:
            if isinstance(part, Usage):
                event["usageMetadata"] = _counts(as_dict(event.get("usageMetadata")), part)
            elif isinstance(part, Text | Fragment | Opaque | Finish):
                owned.setdefault(part.choice, []).append(part)
        if as_dict(event.get("promptFeedback")).get("blockReason"):
            return event
        written = [self._candidate(candidates.get(index, {"index": index}), own) for index, own in owned.items()]
        return event | filled(candidates=written)

    def fold(self, events: list[Json]) -> Json:
        reply: Json = {}
        candidates: dict[int, Json] = {}
        parts: dict[int, list[Json]] = {}
        for event in events:
            reply |= event
            for index, candidate in _by_index(event).items():
                candidates[index] = candidates.get(index, {}) | candidate
                parts.setdefault(index, []).extend(_parts_in(candidate))
        return reply | filled(candidates=[_holding(one, _joined(parts[index])) for index, one in candidates.items()])

    def fail(self, failure: Failure, mark: Json | None) -> bytes:
        """Writes bare JSON, as Google does, since early SDKs take an error in a `data:` line for a reply.

        Later ones raise on such a line. They get that, because bare JSON loses its words if it is read with an event.
        """
        error, sdk = error_body(failure), self.request.headers.get("x-goog-api-client", "")
        if self.framing is SSE and not _RAISES_ON_AN_EVENT.search(sdk):
            return dumps_whole(error | mark_field(mark)) + b"\n"
        return self.failed(error, mark)

    def _candidate(self, given: Json, parts: list[Part]) -> Json:
        # The reader made one `Opaque` of each signature of a text, and one of each part that it does not know.
        before = _parts_in(given)
        signatures = (part[SIGNATURE] for part in before if is_text(part) and part.get(SIGNATURE))
        unknown = (part for part in before if not (is_text(part) or is_whole_call(part)))
        written: list[Json] = []
        candidate = without(given, "finishReason")
        for part in parts:
            match part:
                case Text(channel=Channel.ANSWER):
                    written.append({"text": part.text})
                case Text() if part.channel is Channel.REASONING or not self.request.excludes_reasoning:
                    written.append({"text": part.text, "thought": True})
                case Opaque() if part.seal:
                    written.append({"text": "", "thought": True, SIGNATURE: as_signature(part.seal)})
                case Opaque(is_signature=True):
                    if not (written and "text" in written[-1] and SIGNATURE not in written[-1]):
                        written.append({"text": ""})
                    written[-1] |= filled(**{SIGNATURE: next(signatures, "")})
                case Opaque():
                    written += filter(None, [next(unknown, None)])
                case Fragment():  # an id that Gemini did not give is refused by some of its endpoints
                    own = as_dict(part.extras)
                    call = {"name": part.name, "args": loads_exactly(part.arguments)} | filled(id=own.get("id"))
                    written.append({"functionCall": call} | filled(**{SIGNATURE: own.get(SIGNATURE)}))
                case Finish():
                    word = finish_word(given.get("finishReason"))
                    stands = word and reason_of(word) is part.reason
                    candidate["finishReason"] = given["finishReason"] if stands else _WORDS.get(part.reason, "STOP")
        return _holding(candidate, written)


def _by_index(event: Json) -> dict[int, Json]:
    return {as_int(candidate.get("index")) or 0: candidate for candidate in as_dicts(event.get("candidates"))}


def _parts_in(candidate: Json) -> list[Json]:
    return as_dicts(as_dict(candidate.get("content")).get("parts"))


def _holding(candidate: Json, parts: list[Json]) -> Json:
    return candidate | {"content": {"parts": parts or [{"text": ""}], "role": "model"}}


def _joined(parts: list[Json]) -> list[Json]:
    """Joins the pieces of each text. A signature ends a text, since it must stay on its own part."""
    runs: list[list[Json]] = []
    for part in parts:
        last = runs[-1][-1] if runs else None
        goes_on = last is not None and is_text(last) and is_text(part) and SIGNATURE not in last
        if last and goes_on and last.get("thought") == part.get("thought"):
            runs[-1].append(part)
        elif part != {"text": ""}:
            runs.append([part])
    return [run[-1] | filled(text="".join(as_str(part.get("text")) for part in run)) for run in runs]


def _counts(given: Json, usage: Usage) -> Json:
    prompt, output = usage.prompt or 0, (usage.output or 0) + usage.extra_reasoning
    thoughts = usage.reasoning + usage.extra_reasoning
    counts = {"promptTokenCount": prompt, "candidatesTokenCount": output - thoughts, "thoughtsTokenCount": thoughts}
    counts["cachedContentTokenCount"] = usage.cached
    if all(given.get(key, 0) == count for key, count in counts.items()):
        return given
    rest = {key: value for key, value in given.items() if key not in counts and not key.endswith("Details")}
    return rest | filled(**counts) | {"totalTokenCount": prompt + output}
