"""Takes keys, and whatever is quoted from the request, out of a provider's words."""

import re
from collections.abc import Iterator
from functools import cached_property
from typing import Any
from urllib.parse import parse_qsl

from streamward.observe.text import printable, shortened
from streamward.turn.turn import Turn
from streamward.wire.failure import ErrorClass, Failure, told_in_bytes
from streamward.wire.jsonio import Json, as_dict, as_dicts, as_str

BLANK = "[…]"
CREDENTIAL = re.compile(r"key$|token$|auth|secret|password|cookie|credential|^sig$|signature$", re.IGNORECASE)
# Anything shorter is a placeholder such as `EMPTY`, and masking it would spoil ordinary text.
_SHORTEST_SECRET = 8
_LONGEST_WORDS = 400
# Each word costs a search of the request, during which streams wait.
_MOST_SEARCHED = 80_000_000
_RUN = 4
_UNSPACED = r"\u0e00-\u0e7f\u3040-\u9fff"
_WORD = re.compile(rf"[{_UNSPACED}]|[^\W{_UNSPACED}]+")
_ESCAPE = re.compile(r"\\+(?:u([0-9a-fA-F]{4})|([nrt])|(?=[\"'/]))")
_QUOTED = re.compile(r"(?<!\w)(?=(['\"`])(.+?)(?:\1(?!\w)|\.\.\.|$))")
_ADDRESS = re.compile(r"[\w.+-]*[@/][\w.@/+-]+|\d[\d -]{4,}\d")
_KEY = re.compile(r"\bsk-[\w*.-]+|[\w-]*\*{3}[\w*-]*|\b(?!req_)(?=[\w-]*[A-Za-z]\d)(?=[\w-]*\d[A-Za-z])[\w-]{24,}")
# A server that cannot parse what the model wrote goes on to quote it, and the answer is not at hand to compare.
_OUTPUT = re.compile(r"((?:pars(?:e|ing)|generation)\b[^:{]*[:{]).+", re.IGNORECASE)
#: Their values are the API's vocabulary, without which an error about the request could not be read.
_VOCABULARY = frozenset(("model", "role", "type", "tool_choice", "effort", "reasoning_effort", "service_tier"))


def secrets_of(turn: Turn) -> list[str]:
    """The credentials that the turn had to do with, the longest first."""
    data = turn.request.data
    named = [*turn.request.headers.items(), *parse_qsl(turn.request.path.partition("?")[2]), *_pairs(data)]
    for server in (*as_dicts(data.get("tools")), *as_dicts(data.get("mcp_servers"))):
        url = as_str(server.get("server_url") or server.get("url"))
        named += [*server.items(), *parse_qsl(url.partition("?")[2])]
        named += [("key", value) for value in as_dict(server.get("headers")).values()]
    for target in turn.plan.targets:
        endpoint = target.endpoint
        named += [pair for fields in target.fields for pair in _pairs(fields.set)]
        named += [("key", endpoint.key), *endpoint.headers, *parse_qsl(endpoint.url.query)]
        named += [("key", value) for value in endpoint.header_secrets]
    values = (as_str(value) for name, value in named if CREDENTIAL.search(name) and name != "prompt_cache_key")
    secrets = {re.sub(r"(?i)^(bearer|basic) +", "", value.strip()) for value in values}
    return sorted((secret for secret in secrets if len(secret) >= _SHORTEST_SECRET), key=len, reverse=True)


def _pairs(data: Json, depth: int = 2) -> Iterator[tuple[str, Any]]:
    for name, value in data.items():
        yield from _pairs(value, depth - 1) if depth and isinstance(value, dict) else [(name, value)]


class Blanker:
    """For the errors of one turn. The request is read only if there is one."""

    def __init__(self, turn: Turn) -> None:
        self._turn = turn
        self._done: dict[str, str] = {}

    def words(self, failure: Failure) -> str:
        if failure.error is None:
            return ""
        words = failure.message
        if raw := as_str(as_dict(failure.error.get("metadata")).get("raw")):  # OpenRouter's own message says nothing
            words += f": {told_in_bytes(raw.encode(errors='replace')).message}"
        words = _ESCAPE.sub(_unescaped, words[: 4 * _LONGEST_WORDS])
        words = _OUTPUT.sub(rf"\1 {BLANK}", re.sub(r"[ \t\r\n]+", " ", words.strip()))
        if failure.kind is ErrorClass.BROKEN_TOOL_CALL:
            words = re.sub(r"[{<].+", BLANK, words)
        return self._blanked(words)

    def code(self, failure: Failure) -> str:
        error = failure.error or {}
        keys = ("code", "type", "status", "error_type", "error_code")
        codes = (error.get(key) for key in keys if error.get(key) != "error")
        code = next((one for one in codes if isinstance(one, str) and re.fullmatch(r"[\w.:-]{1,80}", one)), "")
        # A prompt may well mention `rate_limit_exceeded`.
        return code if re.fullmatch(r"[a-z_]*_[a-z_]+|[A-Z_]*_[A-Z_]+|", code) else self._blanked(code)

    def _blanked(self, words: str) -> str:
        if words not in self._done:
            text = words
            for secret in self._secrets:
                text = text.replace(secret, BLANK)
            text = shortened(text, _LONGEST_WORDS)
            if 4 * self._turn.request.prompt_tokens * len(_WORD.findall(text)) > _MOST_SEARCHED:
                text = f"{BLANK} (the request is too large to be searched for what they quote)"
            else:
                text = _without(text, sorted(self._request.quoted_in(text)))
            self._done[words] = printable(text)
        return self._done[words]

    @cached_property
    def _secrets(self) -> list[str]:
        return secrets_of(self._turn)

    @cached_property
    def _request(self) -> "_RequestText":
        return _RequestText(self._turn, self._secrets)


class _RequestText:
    """All the text of a request, and its keys, ready to be searched."""

    def __init__(self, turn: Turn, secrets: list[str]) -> None:
        #: Words that may be shown: the names of models and fields, and the API's vocabulary.
        self._names = {target.model.lower() for target in turn.plan.targets}
        texts = [*secrets, *self._strings(turn.request.data)]
        self._values = {text.strip(" \n.!?").lower() for text in texts if len(text) < 80} - self._names
        self._text = _bare("\0".join(texts))

    def quoted_in(self, text: str) -> Iterator[tuple[int, int]]:
        request, words = self._text, list(_WORD.finditer(text))
        for first, last in zip(words, words[_RUN - 1 :], strict=False):
            if _bare(text[first.start() : last.end()]) in request:
                yield first.start(), last.end()
        suspects = [found.span(2) for found in _QUOTED.finditer(text)]
        suspects += [found.span() for found in _ADDRESS.finditer(text)]
        suspects += [word.span() for word in words if _is_unusual(word[0], word.start() == 0)]
        for start, end in suspects:
            if text[start:end].lower() not in self._names and _bare(text[start:end]) in request:
                yield start, end
        for at, first in enumerate(words):  # a whole message may be too short for the rest
            for last in words[at : at + _RUN - 1]:
                if text[first.start() : last.end()].lower() in self._values:
                    yield first.start(), last.end()
        yield from (key.span() for key in _KEY.finditer(text) if key[0].lower() not in self._names)

    def _strings(self, data: Json) -> Iterator[str]:
        """It adds to `_names` on the way."""
        waiting: list[tuple[str, Any]] = list(data.items())
        while waiting:
            name, value = waiting.pop()
            self._names.add(name)
            if isinstance(value, dict):
                # The keys of a tool's arguments are data, and may be any word.
                waiting += [("", str(value))] if name in ("input", "metadata") else value.items()
            elif isinstance(value, list):
                waiting += [("" if name == "input" else name, item) for item in value]
            elif isinstance(value, str) and name in _VOCABULARY:
                self._names.add(value.lower())
            elif isinstance(value, str):
                is_attachment = len(value) > 4000 and name in ("data", "url", "image_url", "file_data")
                yield value[:1000] if is_attachment and " " not in value[:1000] else value


def _bare(text: str) -> bytes:
    """Without what a provider changes in quoting: case, white space and escapes."""
    return text.lower().encode(errors="replace").replace(b"\\n", b"").translate(None, b" \t\r\n\\")


def _is_unusual(word: str, is_first: bool) -> bool:
    """Unlike the plain lower-case words that a provider's sentence shares with any long prompt."""
    is_plain = word.isascii() and word.replace("_", "").isalpha() and (word.islower() or (is_first and word.istitle()))
    return len(word) >= 4 and not (is_plain and len(word) < 20)


def _unescaped(escape: re.Match[str]) -> str:
    return chr(int(escape[1], 16)) if escape[1] else " " if escape[2] else ""


def _without(text: str, stretches: list[tuple[int, int]]) -> str:
    kept: list[str] = []
    at = 0
    for start, end in stretches:
        if not kept or _WORD.search(text, at, max(start, at)):
            kept += [text[at:start], BLANK]
        at = max(at, end)
    return "".join([*kept, text[at:]])
