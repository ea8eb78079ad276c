"""The tools that a request offers, in any dialect. Nothing is read until a call needs it."""

import re
from collections.abc import Iterator
from functools import cached_property
from hashlib import blake2s
from typing import Any, NamedTuple

from streamward.wire.jsonio import Json, as_dict, as_dicts, as_str

# Anthropic defines these tools and their schemas, but the client runs them.
_PREDEFINED = ("bash_", "text_editor_", "computer_", "memory_")
# Hosted tools with no name, which bring no further tools with them.
_SELF_CONTAINED = ("web_search", "file_search", "code_interpreter", "image_generation", "local_shell", "apply_patch")
# A name among what chat templates put round it: tags, a channel, a counter, quotes.
_IN_DEBRIS = re.compile(
    r"""(?:<[^<>]*>|\[\w+\]|[\s"'`]|to=)*+([\w$./:-]+?)(?::\d+)?"""
    r"""(?:<[^<>]*>(?:commentary|analysis|json)?|\[\w+\]|\(\)|[\s"'`>])*+"""
)
_LONGEST_NAME = 256


class Tool(NamedTuple):
    name: str
    schema: Any
    #: A plain call with JSON arguments reaches it, so the proxy can write one.
    plain: bool

    @property
    def takes_nothing(self) -> bool:
        return self.plain and isinstance(self.schema, dict) and not _describes_arguments(self.schema)


class Tools:
    """What a request lets the model call."""

    def __init__(self, request: Json) -> None:
        self._request = request
        self._choice = request.get("tool_choice")

    @property
    def are_forbidden(self) -> bool:
        return "none" in (self._choice, as_dict(self._choice).get("type"))

    @property
    def are_demanded(self) -> bool:
        choice = as_dict(self._choice)
        mode = (as_dict(choice.get("allowed_tools")) or choice).get("mode") or choice.get("type") or self._choice
        return mode in ("required", "any", "tool", "function")

    @property
    def allow_several(self) -> bool:
        one_only = as_dict(self._choice).get("disable_parallel_tool_use")
        return self._request.get("parallel_tool_calls") is not False and not one_only

    @property
    def are_all_known(self) -> bool:
        """False if the model may have tools that the request does not name, as from a stored prompt or a search."""
        entries = as_dicts(self._request.get("tools") or self._request.get("functions"))
        named = (_name_in(entry) or as_str(entry.get("type")).startswith(_SELF_CONTAINED) for entry in entries)
        return bool(entries) and all(named) and not self._request.get("prompt")

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys(tool.name for tool in self._all))

    def find(self, name: str) -> Tool | None:
        """The tool of that name, or the only one that fits once case, a namespace and debris are set aside."""
        entries = as_dicts(self._request.get("tools"))
        for entry in () if any("tools" in entry for entry in entries) else entries:  # the usual case, at little cost
            if (entry.get("name") or as_dict(entry.get("function")).get("name")) == name:
                return _tool(entry, plain=True)
        if same := [tool for tool in self._all if tool.name == name]:
            return same[0] if len(same) == 1 else Tool(name, None, plain=False)  # in several namespaces
        if len(name) > _LONGEST_NAME or not (bare := _IN_DEBRIS.fullmatch(name)):
            return None
        # A namespace goes from one side only: `github.merge` is not `gitlab.merge`.
        whole = _folded(bare[1])
        shorter = {_folded(bare[1][mark.end() :]) for mark in re.finditer(r"[./:]|^functions_", bare[1])}
        fitting = [
            tool
            for tool in self._all
            if _folded(tool.name) in {whole, *shorter} or _folded(re.split(r"[./:]|__", tool.name)[-1]) == whole
        ]
        best = [tool for tool in fitting if tool.name == bare[1]] or fitting
        return best[0] if len(best) == 1 else None

    def has(self, name: str) -> bool:
        return self.find(name) is not None

    def may_write(self, tool: Tool) -> bool:
        """Whether the proxy may make a call to it, going by its kind and by `tool_choice`."""
        choice = as_dict(self._choice)
        listed = as_dicts((as_dict(choice.get("allowed_tools")) or choice).get("tools")) or [choice]
        allowed = set(filter(None, map(_name_in, listed)))
        return tool.plain and (not allowed or tool.name in allowed)

    @cached_property
    def _all(self) -> list[Tool]:
        request = self._request
        found = [*_tools(request.get("tools"), plain=True), *_tools(request.get("functions"), plain=False)]
        for item in as_dicts(request.get("messages") or request.get("input")):  # loaded in mid-conversation
            found += _tools(item.get("tools"), plain=False)
        return found


def call_id(*unique: object) -> str:
    """Nine letters and digits, since Mistral takes no other id in a later turn."""
    return "c" + blake2s(repr(unique).encode(), digest_size=4).hexdigest()


def _tools(entries: object, plain: bool) -> Iterator[Tool]:
    for entry in as_dicts(entries):
        if "tools" in entry:  # a namespace, which a call must name too
            yield from (_tool(inner, plain=False) for inner in as_dicts(entry["tools"]))
        elif _name_in(entry):
            yield _tool(entry, plain)


def _tool(entry: Json, plain: bool) -> Tool:
    kind, fields = as_str(entry.get("type")), as_dict(entry.get("function")) or entry
    if kind in ("", "function") or "input_schema" in entry:
        return Tool(_name_in(entry), fields.get("parameters") or fields.get("input_schema") or {}, plain)
    return Tool(_name_in(entry), None, plain and kind.startswith(_PREDEFINED))


def _name_in(entry: Json) -> str:
    return as_str((as_dict(entry.get("function")) or as_dict(entry.get("custom")) or entry).get("name"))


def _folded(name: str) -> str:
    return name.replace("_", "").replace("-", "").lower()


def _describes_arguments(schema: Json) -> bool:
    return any(
        schema.get(key) for key in ("properties", "additionalProperties", "required", "$ref", "anyOf", "oneOf", "allOf")
    )
