"""Declares every tool as a plain function, which is all that each server can take, and maps calls there and back."""

import re
from hashlib import blake2s
from typing import Any

from msgspec.structs import replace

from streamward.wire.conversation import Conversation, Tool, ToolCall, ToolChoice
from streamward.wire.jsonio import object_in
from streamward.wire.parts import Fragment
from streamward.wire.porting import CacheMarks, Inexpressible, LeftOut, label

_LONGEST_NAME = 64
_NOT_IN_A_NAME = re.compile(r"[^A-Za-z0-9_-]")
_NO_PARAMETERS = {"type": "object", "properties": {}}
_TEXT_KEY = "input"
_TAKES_TEXT = {
    "type": "object",
    "properties": {_TEXT_KEY: {"type": "string", "description": "The tool's whole input, as raw text."}},
    "required": [_TEXT_KEY],
    "additionalProperties": False,
}
# Such a tool's own description often tells the model not to use JSON.
_HOW_TO_CALL = f"Here this tool is called as a function: put its raw text, unchanged, in the string `{_TEXT_KEY}`."


class Toolbox:
    """The tools of one request, under the names that the target knows them by."""

    def __init__(self, conversation: Conversation, marks: CacheMarks, left_out: LeftOut) -> None:
        self._marks = marks
        self._names: dict[tuple[str, str], str] = {}
        self._originals: dict[str, tuple[str, Tool]] = {}
        offered = [tool for tool in conversation.tools if tool.kind != "builtin"]
        hosted = [tool for tool in conversation.tools if tool.kind == "builtin"]
        self._plain_names = {tool.name for tool in offered if tool.kind != "namespace"}
        #: What the target is offered.
        self.tools: list[Tool] = []
        # With the provider's search gone, a deferred tool could never be found.
        self._shows_deferred = any("search" in tool.builtin and "tool" in tool.builtin for tool in hosted)
        for tool in offered:
            if tool.kind == "namespace":
                self._declare_members(tool)
            else:
                self._declare("", tool, tool.description)
        if hosted:
            self._check_is_optional(hosted, conversation.tool_choice)
            left_out.note(*(f"tools.{tool.builtin}" for tool in hosted))
        self.choice = self._chosen(conversation.tool_choice)

    def name_for(self, namespace: str, name: str) -> str:
        """Returns a name that every API takes. It does not depend on the order of the tools."""
        if (known := self._names.get((namespace, name))) is None:
            known = f"{namespace.rstrip('_')}__{name}" if namespace else name
            is_taken = bool(namespace) and (known in self._plain_names or known in self._originals)
            if is_taken or not 0 < len(known) <= _LONGEST_NAME or _NOT_IN_A_NAME.search(known):
                digest = blake2s(repr((namespace, name)).encode(), digest_size=4).hexdigest()
                known = f"{_NOT_IN_A_NAME.sub('_', known[len(digest) + 1 - _LONGEST_NAME :])}_{digest}"
            self._names[namespace, name] = known
        return known

    def arguments_for(self, call: ToolCall) -> Any:
        """Returns the arguments of a past call, as the function that stands for its tool would have got them."""
        if call.is_free_form:
            return {_TEXT_KEY: call.arguments or ""}
        is_blank = not call.arguments or (type(call.arguments) is str and call.arguments.isspace())
        return {} if is_blank else call.arguments

    def restored(self, call: Fragment) -> Fragment:
        """Returns a whole call of the target's as a call to the tool that the client declared."""
        call = replace(call, arguments=call.arguments if call.arguments.strip() else "{}")
        if call.name not in self._originals:
            return call
        namespace, tool = self._originals[call.name]
        call.name, call.namespace, call.builtin = tool.name, namespace, tool.builtin
        if tool.kind == "free_form":
            given = object_in(call.arguments.encode(errors="replace"))
            text = given.get(_TEXT_KEY, next(iter(given.values())) if len(given) == 1 else None)
            call.freeform, call.arguments = True, text if isinstance(text, str) else call.arguments
        return call

    def _declare_members(self, namespace: Tool) -> None:
        about = namespace.description
        for member in namespace.members:
            if self._declare(namespace.name, member, "\n\n".join(filter(None, (about, member.description)))):
                about = ""  # once is enough

    def _declare(self, namespace: str, tool: Tool, description: str) -> bool:
        if tool.is_deferred and not self._shows_deferred:
            return False
        if (name := self.name_for(namespace, tool.name)) in self._originals:  # a search has found it again
            return False
        self._originals[name], schema = (namespace, tool), tool.schema or _NO_PARAMETERS
        if tool.kind == "free_form":
            description, schema = f"{description}\n\n{_HOW_TO_CALL}".lstrip(), _TAKES_TEXT
        self.tools.append(Tool(name, "function", description, schema, tool.is_strict, cache_mark=self._marks.of(tool)))
        return True

    def _check_is_optional(self, hosted: list[Tool], choice: ToolChoice) -> None:
        """A model with no search would make up its results, so a request that is there for one cannot go without."""
        demanded = [tool for tool in hosted if choice.mode == "required" and tool.name in choice.names]
        if demanded or (not self.tools and choice.mode != "none"):
            raise Inexpressible(
                f"it relies on `{label((demanded or hosted)[0].builtin)}`, a tool that the provider runs"
            )

    def _chosen(self, choice: ToolChoice) -> ToolChoice:
        """A list of allowed tools becomes the list of tools, since few servers know the former."""
        if choice.names:
            names = [name for name, (_, tool) in self._originals.items() if tool.name in choice.names]
            if choice.mode == "required" and len(names) == 1:
                return replace(choice, names=tuple(names))
            if choice.mode == "required" and not names:
                raise Inexpressible("its `tool_choice` demands a tool that is not among its functions")
            self.tools = [tool for tool in self.tools if tool.name in names]
        return replace(choice, names=()) if self.tools else ToolChoice()
