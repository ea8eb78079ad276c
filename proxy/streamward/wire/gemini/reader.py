"""Reads Gemini's events and bodies into parts."""

from typing import Any

from msgspec import Struct

from streamward.wire.failure import failure_in, told
from streamward.wire.fields import filled
from streamward.wire.gemini.spelling import enum_name
from streamward.wire.jsonio import Json, as_dict, as_str, dumps, is_filled, object_in
from streamward.wire.parts import Channel, Done, Finish, Fragment, Frame, Opaque, Part, Reason, Text, Usage
from streamward.wire.reader import Reader
from streamward.wire.shapes import Shape

SIGNATURE = "thoughtSignature"
_SAFETY_STOPS = ("SAFETY", "RECITATION", "BLOCKLIST", "PROHIBITED_CONTENT", "SPII", "MODEL_ARMOR", "IMAGE_")
_REASONS = {"STOP": Reason.STOP, "MAX_TOKENS": Reason.LENGTH}
_NUMBERED = ("FINISH_REASON_UNSPECIFIED", "STOP", "MAX_TOKENS", "SAFETY", "RECITATION", "OTHER")
_OF_TEXT = frozenset(("text", "thought", SIGNATURE))
_ANSWER, _REASONING = Channel.ANSWER, Channel.REASONING  # a look-up in an enum is slow


class Content(Struct, gc=False):
    parts: list[Json] | None = None


class Candidate(Struct, gc=False):
    index: int | None = None
    content: Content | None = None
    finishReason: Any = None
    finishMessage: str | None = None


class Counts(Struct, gc=False):
    promptTokenCount: int = 0
    cachedContentTokenCount: int = 0
    candidatesTokenCount: int = 0
    thoughtsTokenCount: int = 0


class Reply(Struct, gc=False):
    candidates: list[Candidate] | None = None
    promptFeedback: Json | None = None
    usageMetadata: Counts | None = None
    error: Any = None


class GeminiReader(Reader):
    shape = Shape(Reply)
    _calls = 0
    #: Vertex AI is streaming a call's arguments, piece by piece.
    _in_partial_call = False

    @property
    def is_mid_block(self) -> bool:
        """Only a finish reason ends a reply. The closing bracket of an array, or a gateway's [DONE], does not."""
        return not self.finished

    def parts(self, reply: Reply, payload: bytes) -> list[Part]:
        parts: list[Part] = []
        for candidate in reply.candidates or ():
            choice = candidate.index or 0
            if choice > self.last_choice:
                self.last_choice = choice
            for given in (candidate.content and candidate.content.parts) or ():
                if len(given) == 1 and type(text := given.get("text")) is str:
                    if text:
                        parts.append(Text(text, _ANSWER, choice))
                else:
                    parts += self._rich_parts(given, choice)
            if candidate.finishReason and (word := finish_word(candidate.finishReason)):
                parts.append(self._finish(word, candidate.finishMessage, choice))
        if not reply.candidates and as_dict(reply.promptFeedback).get("blockReason"):
            parts.append(self._finish("SAFETY", None, 0))
        # Every event has the counts so far. Left out, they let text take the short way through the guards.
        if self.finished and (counts := reply.usageMetadata) and counts.promptTokenCount:
            output, cached = counts.candidatesTokenCount + counts.thoughtsTokenCount, counts.cachedContentTokenCount
            parts.append(Usage(counts.promptTokenCount, output, cached, reasoning=counts.thoughtsTokenCount))
        if (reply.error or not reply.candidates) and (failure := failure_in(object_in(payload))):
            parts.append(failure)
        return parts

    def whole(self, body: bytes) -> list[Frame] | None:
        reply: Reply = self.shape.read(body)
        if reply.candidates is None and reply.promptFeedback is None and reply.usageMetadata is None:
            return None
        return [Frame(b"", [*self.parts(reply, body), Done()])]

    def _rich_parts(self, given: Json, choice: int) -> list[Part]:
        signature = as_str(given.get(SIGNATURE))
        self.state_ids += [signature] if signature else []
        if is_text(given):
            text = as_str(given.get("text"))
            said: list[Part] = [Text(text, _REASONING if given.get("thought") else _ANSWER, choice)] if text else []
            return [*said, Opaque(choice, is_signature=True)] if signature else said
        call = as_dict(given.get("functionCall"))
        was_partial, self._in_partial_call = self._in_partial_call, bool(call.get("willContinue"))
        if was_partial or not is_whole_call(given):
            return [Opaque(choice, binding=True)]
        self._calls += 1
        arguments = dumps(call.get("args") or {}).decode()
        fragment = Fragment(self._calls - 1, as_str(call.get("id")), as_str(call.get("name")), arguments, choice)
        fragment.exact, fragment.extras = True, filled(id=fragment.id, **{SIGNATURE: signature}) or None
        return [fragment]

    def _finish(self, word: str, message: str | None, choice: int) -> Part:
        if word == "MISSING_THOUGHT_SIGNATURE":  # a refusal of the request, told inside a 200
            message = message or "A function call in the request is missing a thought_signature."
            return told({"error": {"code": 400, "message": message, "status": "INVALID_ARGUMENT"}})
        self.finished, reason = True, reason_of(word)
        # With its word a safety stop would be taken for one that a gateway has failed to map.
        return Finish(reason, choice, "" if reason is Reason.FILTERED else word)


def finish_word(given: object) -> str:
    """Vertex AI and Gemini number the later reasons differently. Most are safety stops, so all are taken as final."""
    word = enum_name(given, _NUMBERED, "SAFETY")
    return "" if word == _NUMBERED[0] else word


def reason_of(word: str) -> Reason:
    return Reason.FILTERED if word.startswith(_SAFETY_STOPS) else _REASONS.get(word, Reason.OTHER)


def is_text(part: Json) -> bool:
    """Whether a part holds nothing but text and its signature. Either may be empty."""
    return not any(is_filled(value) for key, value in part.items() if key not in _OF_TEXT) and (
        part.get("functionCall") is None
    )


def is_whole_call(part: Json) -> bool:
    call = as_dict(part.get("functionCall"))
    return bool(call.get("name")) and not (call.get("willContinue") or call.get("partialArgs"))
