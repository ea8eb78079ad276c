"""Tells the private text of a request from the API's own vocabulary, in any dialect and even if it is malformed."""

import re
from typing import Any

#: The values of these fields are the API's vocabulary, without which an error about the request could not be read.
_VOCABULARY = frozenset(("model", "role", "type", "tool_choice", "effort", "reasoning_effort", "service_tier"))
#: The keys of an object in one of these fields are data, and may be any word.
_FREE_FORM = frozenset(("input", "args", "arguments", "metadata"))
_BASE64 = re.compile(r"(data:[^,]*,)?[\w+/-]{900}", re.ASCII)

#: The fields that make a request the one that it is. No setting may change them.
ESSENTIAL_FIELDS = frozenset(("model", "stream", "messages", "input", "contents"))


def private_and_public(request: Any) -> tuple[list[str], set[str]]:
    """Returns a request's private strings, and the words that may be shown: its fields' names and its vocabulary."""
    private: list[str] = []
    public: set[str] = set()
    waiting: list[tuple[str, Any]] = [("", request)]
    while waiting:
        name, value = waiting.pop()
        public.add(name)
        if isinstance(value, dict):
            waiting += [("", str(value))] if name in _FREE_FORM else value.items()
        elif isinstance(value, list):
            waiting += [("" if name in _FREE_FORM else name, item) for item in value]
        elif isinstance(value, str) and name in _VOCABULARY:
            public.add(value.lower())
        elif isinstance(value, str):  # the start of an attachment is all that an error could show of it
            private.append(value[:1000] if len(value) > 4000 and _BASE64.match(value) else value)
    return private, public
