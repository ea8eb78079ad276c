"""The tools that a request offers. They are read only when a call needs them, and the messages never are."""

import re
from collections.abc import Iterable
from functools import cached_property, partial
from hashlib import blake2s
from typing import Any

from streamward.guards.tool_calls.schema import Budget, Check, examine
from streamward.wire.conversation import Tool, ToolChoice
from streamward.wire.parts import Fragment
from streamward.wire.request import Request

# A name among what chat templates put round it: tags, a channel, a counter, quotes.
_IN_DEBRIS = re.compile(
    r"""(?:<[^<>]*>|\[\w+\]|[\s"'`]|to=)*+([\w$./:-]+?)(?::\d+)?"""
    r"""(?:<[^<>]*>(?:commentary|analysis|json)?|\[\w+\]|\(\)|[\s"'`>])*+"""
)
# Chat templates put all tools in one of these. Any other namespace says something: `staging.drop` is not `drop`.
_TEMPLATE_NAMESPACE = re.compile(r"\A(?:(?:functions?|tools?|default_api)[./:]|functions_)")
_NAMESPACE = re.compile(r".*(?:[./:]|__)", re.DOTALL)
_LONGEST_NAME = 256
#: So many names are searched for in the request's list. For more, an index is quicker.
_MOST_SEARCHES = 8
_ARGUMENT_KEYWORDS = ("properties", "additionalProperties", "required", "$ref", "anyOf", "oneOf", "allOf")


class Tools:
    """What a request lets the model call."""

    def __init__(self, request: Request, budget: Budget) -> None:
        self._codec, self._body, self._budget = request.codec, request.data, budget
        self._searches = 0

    @cached_property
    def choice(self) -> ToolChoice:
        return self._codec.read_tool_choice(self._body)

    @property
    def are_demanded(self) -> bool:
        return self.choice.mode == "required"

    @property
    def allow_several(self) -> bool:
        return self.choice.parallel is not False

    @cached_property
    def are_all_known(self) -> bool:
        """Whether the request names every tool that the model has. A stored prompt or a search may bring others."""
        return bool(self._all) and not any(tool.brings_others for tool in self._all)

    @cached_property
    def names(self) -> list[str]:
        return list(self._by_name)

    def find(self, name: str) -> Tool | None:
        """Return the tool of that name, or the only one that fits once case and a template's debris are set aside."""
        self._searches += 1
        if name and self._searches <= _MOST_SEARCHES and (tool := self._codec.tool_named(self._body, name)):
            return tool
        if tool := self._by_name.get(name):
            return tool
        if len(name) > _LONGEST_NAME or not (found := _IN_DEBRIS.fullmatch(name)):
            return None
        if tool := self._by_name.get(found[1]):
            return tool
        bare = _TEMPLATE_NAMESPACE.sub("", found[1])
        fitting = self._by_spelling.get(_folded(found[1]), set()) | self._by_spelling.get(_folded(bare), set())
        return self._by_name[fitting.pop()] if len(fitting) == 1 else self._by_name.get(bare)

    def has(self, name: str) -> bool:
        return self.find(name) is not None

    def may_lift_to(self, tool: Tool) -> bool:
        """Whether the proxy may make a call to it out of text, going by its kind and by the request's choice."""
        return tool.takes_plain_calls and (not self.choice.names or tool.name in self.choice.names)

    def can_write(self, call: Fragment) -> bool:
        """Whether a name and arguments say all of the call. One in a namespace, or of a built-in kind, has more."""
        tool = self.find(call.name)
        if call.freeform:  # a tool in a namespace has lost its source here
            return tool is not None and tool.kind == "free_form" and tool.source is not None
        return tool is None or tool.takes_plain_calls

    def check_for(self, tool: Tool | None) -> Check:
        """Return a function that compares arguments with the tool's schema."""
        return partial(examine, schema=schema_of(tool), budget=self._budget)

    @cached_property
    def _all(self) -> list[Tool]:
        listed = self._codec.read_tools(self._body)
        others = _flattened([*(tool for tool in listed if tool.members), *self._codec.loaded_tools(self._body)])
        return [*(tool for tool in listed if not tool.members), *(tool.but(takes_plain_calls=False) for tool in others)]

    @cached_property
    def _by_name(self) -> dict[str, Tool]:
        tools: dict[str, Tool] = {}
        for tool in filter(lambda tool: tool.name, self._all):
            # Of a name that several namespaces have, only the name is known.
            tools[tool.name] = Tool(tool.name, "builtin", takes_plain_calls=False) if tool.name in tools else tool
        return tools

    @cached_property
    def _by_spelling(self) -> dict[str, set[str]]:
        """The names that each loose spelling may stand for: a whole name, or one without its namespace."""
        names: dict[str, set[str]] = {}
        for name in self._by_name:
            namespace = _NAMESPACE.match(name)
            for spelling in (name, name[namespace.end() if namespace else 0 :]):
                names.setdefault(_folded(spelling), set()).add(name)
        return names


def schema_of(tool: Tool | None) -> Any:
    """Return the schema of the tool's arguments, or None if the request does not give it."""
    return (tool.schema or {}) if tool and tool.kind == "function" else None


def takes_nothing(tool: Tool) -> bool:
    """Whether its schema describes no argument."""
    schema = schema_of(tool)
    return tool.takes_plain_calls and isinstance(schema, dict) and not any(map(schema.get, _ARGUMENT_KEYWORDS))


def call_id(*unique: object) -> str:
    """Make an id of nine letters and digits, since Mistral takes no other in a later turn."""
    return "c" + blake2s(repr(unique).encode(), digest_size=4).hexdigest()


def _flattened(tools: Iterable[Tool]) -> list[Tool]:
    return [member for tool in tools for member in tool.members or [tool]]


def _folded(name: str) -> str:
    return name.replace("_", "").replace("-", "").lower()
