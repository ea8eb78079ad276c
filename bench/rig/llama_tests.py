"""Reads the cases of llama.cpp's `tests/test-chat.cpp`: chains such as `test("...").tools({...}).expect(...).run()`."""

import ast
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from rig.parser_cases import ExpectedCall, ParserCase

_TOKEN = re.compile(
    r'//[^\n]*|/\*.*?\*/|(R"(\w*)\(.*?\)\2"|"(?:[^"\\]|\\.)*"|\'(?:[^\'\\]|\\.)\'|[\w:]+|\S)', re.DOTALL
)
_CLOSERS = {"(": ")", "{": "}"}
#: Where each helper that builds a message has the tool's name. Its arguments follow.
_NAME_AT = {
    "simple_assist_msg": 2,
    "message_with_tool_calls": 0,
    "message_with_tool_calls_and_reasoning": 0,
    "message_with_content_and_tool_call": 1,
    "message_with_reasoning_and_tool_call": 1,
}
_UNREADABLE = (LookupError, TypeError, ValueError, SyntaxError, AttributeError)


class _Source:
    """Evaluates string literals, their sums, brace lists and the names that were given to such values."""

    def __init__(self, text: str) -> None:
        found = [match for match in _TOKEN.finditer(text) if match[1]]
        self.tokens, self.starts, self.names = [m[1] for m in found], [m.start() for m in found], dict[str, Any]()

    def value(self, at: int) -> tuple[Any, int]:
        """Return the value that starts at a token, and the position after it."""
        token = self.tokens[at]
        if token == "{":
            return self.items(at)
        if token[-1] == '"':
            raw = token[0] == "R"
            value = token[token.index("(") + 1 : token.rindex(")")] if raw else _unescaped(token)
            at += 1
        elif self.tokens[at + 1] == "(":
            given, at = self.items(at + 1)
            value = given[0] if token == "std::string" else _calls_of(token, given)
        else:
            value, at = self.names[token], at + 1
        if self.tokens[at] == "+" or self.tokens[at][-1] == '"':
            more, at = self.value(at + (self.tokens[at] == "+"))
            value += more
        return value, at

    def items(self, at: int) -> tuple[list[Any], int]:
        closer, items, at = _CLOSERS[self.tokens[at]], [], at + 1
        while self.tokens[at] != closer:
            item, at = self.value(at)
            items.append(item)
            at += self.tokens[at] == ","
        return items, at + 1

    def chain(self, at: int) -> dict[str, Any]:
        """Return the first argument of each method that is called in a row. None stands for one that is unreadable."""
        methods: dict[str, Any] = {}
        while self.tokens[at] == ".":
            methods[name := self.tokens[at + 1]], depth, at = None, 1, at + 3
            with suppress(*_UNREADABLE):
                methods[name] = self.items(at - 1)[0][0]
            while depth:
                depth, at = depth + {"(": 1, ")": -1}.get(self.tokens[at], 0), at + 1
        return methods


def _unescaped(literal: str) -> str:
    """Hex escapes in C++ are bytes of UTF-8."""
    text: str = ast.literal_eval(literal)
    return text.encode("latin-1").decode() if "\\x" in literal else text


def _calls_of(helper: str, given: list[Any]) -> list[Any]:
    if helper == "message_with_reasoning_content_and_multiple_tool_calls":
        return list(given[2])
    return [call] if (call := given[_NAME_AT[helper] :]) else []


def cases(file: Path) -> Iterator[ParserCase | None]:
    """Yield each test of a whole text that expects calls, or None for one that cannot be read."""
    source, model = _Source(text := file.read_text()), "LFM2"  # whose tests come first, and name no template
    for at, token in enumerate(source.tokens[:-3]):
        if token.endswith('.jinja"'):
            model = Path(token.strip('"')).stem
        elif token in ("std::string", "common_chat_msg", "common_chat_tool", "auto") and source.tokens[at + 2] in "={":
            source.names.pop(source.tokens[at + 1], None)
            with suppress(*_UNREADABLE):
                source.names[source.tokens[at + 1]] = source.value(at + 2 + (source.tokens[at + 2] == "="))[0]
        elif token == "." and source.tokens[at + 1 : at + 3] == ["test", "("]:
            methods = source.chain(at)
            expected = methods.get("expect_tool_calls", methods.get("expect", []))
            if "tools" in methods and "is_partial" not in methods and expected != []:
                yield _case(model, f"line {text.count(chr(10), 0, source.starts[at]) + 1}", methods, expected)


def _case(model: str, place: str, methods: dict[str, Any], expected: Any) -> ParserCase | None:
    try:
        calls = [ExpectedCall(name, json.loads(arguments), True) for name, arguments, *_ in expected]
        schemas = {name: json.loads(schema) for name, _, schema in methods["tools"] or ()}
        return ParserCase(model, place, methods["test"] + "", calls, schemas)
    except _UNREADABLE:
        return None
