"""Takes keys, prompts and answers out of a provider's error message, and leaves the cause.

Whatever the message shares with the request or the reply is blanked. A server can also quote output that it never
sent, which cannot be compared with anything. That is told by its form: quotation marks or markup.
"""

import re
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Any

from streamward.observe.credentials import secrets_of
from streamward.observe.text import printable, shortened
from streamward.turn.turn import Turn
from streamward.wire.failure import ErrorClass, Failure, told_in_bytes
from streamward.wire.jsonio import is_json
from streamward.wire.private_text import private_and_public

BLANK = "[…]"
_LONGEST_MESSAGE = 400
# Each word costs a search of the conversation, during which streams wait.
_MOST_SEARCHED = 80_000_000
#: This many words in a row are a quotation, however plain they are.
_RUN = 4
_UNSPACED = r"\u0e00-\u0e7f\u3040-\u9fff"
_WORD = re.compile(rf"[{_UNSPACED}]|[^\W{_UNSPACED}]+")
_ESCAPE = re.compile(r"\\+(?:u([0-9a-fA-F]{4})|([nrt])|(?=[\"'/]))")
_QUOTED = re.compile(r"(?<!\w)(?=(['\"`])(.+?)(?:\1(?!\w)|\.\.\.|$))")
_ADDRESS = re.compile(r"[\w.+-]*[@/][\w.@/+-]+|\d[\d -]{4,}\d")
_KEY = re.compile(r"\bsk-[\w*.-]+|[\w-]*\*{3}[\w*-]*|\b(?!req_)(?=[\w-]*[A-Za-z]\d)(?=[\w-]*\d[A-Za-z])[\w-]{24,}")

#: A string literal, which may be cut short, and the name of the field that holds it, if that is a nested error's own.
_LITERAL = re.compile(
    r"""(?P<own>['"](?:message|msg|detail|error|reason|type|code|status)['"] ?: ?)?"""
    r"""(?<!\w)(?P<open>['"`])(?P<text>(?:\\.|\2(?=\w)|(?!\2).)*)(?P<close>\2|$)(?P<is_key> ?:)?"""
)
#: The name of a field, a type or a model, as in `max_tokens`, `NoneType` and `gpt-4o`.
_IDENTIFIER = re.compile(r"(?=.*(?:[A-Za-z][_\[/]|[a-z][A-Z]|[a-z][-.][a-z\d]))[\w.\[\]/:$*-]{1,80}", re.ASCII)
#: One value of a setting, as in `auto`, `0.2`, `tool calling` and `{`.
_SETTING = re.compile(r"[a-z\d_.$ -]{0,20}|[A-Z_]{2,20}|\W{1,2}")
#: A model's markup, or a position in its output and then the output from there.
_UNREAD_OUTPUT = re.compile(r"(?<=\bpos)(\w* \d+: ).+|<(?!/?(?:html|head|body|h\d|center|p|pre|[hb]r|\d+)>)[^\s<>]+>.*")


class Blanker:
    """Blanks the errors that one request has met."""

    def __init__(self, request: Any, secrets: list[str], replies: Iterable[str] = (), models: Iterable[str] = ()):
        """`request` is the body as JSON, `replies` what the model wrote, and `models` names that may be shown."""
        self._secrets = secrets
        self._private = _PrivateText(request, [*secrets, *replies], models)
        self._done: dict[str, str] = {}

    @classmethod
    def of(cls, turn: Turn) -> "Blanker":
        replies = (text for attempt in turn.report.attempts for text in attempt.written)
        return cls(turn.request.data, secrets_of(turn), replies, (target.model for target in turn.plan.targets))

    def words(self, failure: Failure, stray: bytes = b"") -> str:
        """Return the provider's message, fit to be shown. `stray` is any text of a 200 that was no event."""
        if stray and not is_json(stray) and failure.message == told_in_bytes(stray).message:
            return f"{BLANK} (the reply was plain text, which may be the answer)"
        words = re.sub(r"\s+", " ", failure.full_message[: 4 * _LONGEST_MESSAGE].strip(), flags=re.ASCII)
        is_refusal = failure.is_http and failure.http_status < 500 and failure.kind is not ErrorClass.BROKEN_TOOL_CALL
        words = _ESCAPE.sub(_unescaped, self._without_quotations(words, is_refusal))
        return self._without_shared_text(_UNREAD_OUTPUT.sub(lambda found: (found[1] or "") + BLANK, words))

    def code(self, failure: Failure) -> str:
        """Return the provider's code for an error, fit to be shown."""
        error = failure.error or {}
        keys = ("code", "type", "status", "error_type", "error_code")
        codes = (error.get(key) for key in keys if error.get(key) != "error")
        code = next((one for one in codes if isinstance(one, str) and re.fullmatch(r"[\w.:-]{1,80}", one)), "")
        # A prompt may well mention `rate_limit_exceeded`.
        return code if re.fullmatch(r"[a-z_]*_[a-z_]+|[A-Z_]*_[A-Z_]+|", code) else self._without_shared_text(code)

    def _without_quotations(self, words: str, is_refusal: bool) -> str:
        """Blank what stands in quotation marks, unless it is a name. A refusal may also list a setting's values."""

        def kept(found: re.Match[str]) -> str:
            text = found["text"]
            if found["own"] or text.startswith(('{"error', '{\\"error', "{'error")):
                text = self._without_quotations(re.sub(r"\\([\"'\\])", r"\1", text), is_refusal)
            elif not (_IDENTIFIER.fullmatch(text) or ((is_refusal or found["is_key"]) and _SETTING.fullmatch(text))):
                text = text if text.lower() in self._private.names else BLANK
            return f"{found['own'] or ''}{found['open']}{text}{found['close']}{found['is_key'] or ''}"

        return _LITERAL.sub(kept, words)

    def _without_shared_text(self, words: str) -> str:
        if words not in self._done:
            text = words
            for secret in self._secrets:
                text = text.replace(secret, BLANK)
            text = shortened(text, _LONGEST_MESSAGE)
            if self._private.size * len(_WORD.findall(text)) > _MOST_SEARCHED:
                text = f"{BLANK} (the request is too large to be searched for what they quote)"
            else:
                text = _without(text, sorted(self._private.quoted_in(text)))
            self._done[words] = printable(text)
        return self._done[words]


class _PrivateText:
    """All the text of a request and of its replies, and its keys, ready to be searched."""

    def __init__(self, request: Any, others: list[str], models: Iterable[str]) -> None:
        private, public = private_and_public(request)
        #: Words that may be shown: the names of models and fields, and the API's vocabulary.
        self.names = public | set(map(str.lower, models))
        self._texts = texts = private + others
        self.size = sum(map(len, texts))
        self._short_texts = {text.strip(" \n.!?").lower() for text in texts if len(text) < 80} - self.names

    @cached_property
    def _text(self) -> bytes:
        return _normalised("\0".join(self._texts))

    def quoted_in(self, message: str) -> Iterator[tuple[int, int]]:
        """Yield the start and end of each stretch of `message` that is private."""
        words = list(_WORD.finditer(message))
        for first, last in zip(words, words[_RUN - 1 :], strict=False):
            if _normalised(message[first.start() : last.end()]) in self._text:
                yield first.start(), last.end()
        suspects = [found.span(2) for found in _QUOTED.finditer(message)]
        suspects += [found.span() for found in _ADDRESS.finditer(message)]
        suspects += [word.span() for word in words if _is_unusual(word[0], word.start() == 0)]
        for start, end in suspects:
            if message[start:end].lower() not in self.names and _normalised(message[start:end]) in self._text:
                yield start, end
        for at, first in enumerate(words):  # a whole prompt or answer may be too short for the tests above
            for last in words[at : at + _RUN - 1]:
                if message[first.start() : last.end()].lower() in self._short_texts:
                    yield first.start(), last.end()
        yield from (key.span() for key in _KEY.finditer(message) if key[0].lower() not in self.names)


def _normalised(text: str) -> bytes:
    """Remove what a provider changes when it quotes: case, white space and escapes."""
    return text.lower().encode(errors="replace").replace(b"\\n", b"").translate(None, b" \t\r\n\\")


def _is_unusual(word: str, is_first: bool) -> bool:
    """Whether a word is unlike the plain lower-case ones that a provider's sentence shares with any long prompt."""
    is_plain = word.isascii() and word.replace("_", "").isalpha() and (word.islower() or (is_first and word.istitle()))
    return len(word) >= 4 and not (is_plain and len(word) < 20)


def _unescaped(escape: re.Match[str]) -> str:
    return chr(int(escape[1], 16)) if escape[1] else " " if escape[2] else ""


def _without(text: str, stretches: list[tuple[int, int]]) -> str:
    """Put one blank in place of each run of `stretches` that has no word between them."""
    kept: list[str] = []
    at = 0
    for start, end in stretches:
        if not kept or _WORD.search(text, at, max(start, at)):
            kept += [text[at:start], BLANK]
        at = max(at, end)
    return "".join([*kept, text[at:]])
