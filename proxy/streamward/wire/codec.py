"""What a dialect provides to read a request's body into a `Conversation`, and to write one back."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, ClassVar

from msgspec import structs

from streamward.wire.api_fields import ApiFields
from streamward.wire.conversation import (
    Content,
    Conversation,
    Message,
    OutputFormat,
    Reasoning,
    Settings,
    Tool,
    ToolChoice,
)
from streamward.wire.fields import MISSING, drop, get, put
from streamward.wire.jsonio import Json, is_filled

_NUMBER = (int, float)
#: A setting that is not listed is a string. One of another type is not understood, and stays in the body.
_SETTING_TYPES: dict[str, tuple[type, ...]] = {
    **dict.fromkeys(("streamed", "store"), (bool,)),
    **dict.fromkeys(("max_tokens", "choices", "top_k", "seed", "thinking_budget"), (int,)),
    **dict.fromkeys(("temperature", "top_p", "presence_penalty", "frequency_penalty"), _NUMBER),
    "stop": (str, list),
}


class Codec(ABC):
    """Reads and writes the requests of one dialect. It has no state, and changes nothing that it is given."""

    dialect: ClassVar[str]
    #: The paths at which each of `Settings` may stand. A setting is added at the first; one with no path is left out.
    setting_paths: ClassVar[Mapping[str, tuple[str, ...]]]
    #: Those of `Settings` that the API turns on unless the request says otherwise.
    default_settings: ClassVar[Mapping[str, Any]] = {}
    #: A call's arguments are JSON in a string, and not an object.
    has_text_arguments: ClassVar[bool] = True
    #: A call can carry a thought signature.
    has_call_signatures: ClassVar[bool] = False
    #: Some of its servers take text only as a string, and not as a list of blocks.
    may_need_strings: ClassVar[bool] = False
    #: A request must give a token limit.
    needs_limit: ClassVar[bool] = False
    fields: ClassVar[ApiFields] = ApiFields()

    def read(self, body: Json) -> Conversation:
        return Conversation(
            messages=tuple(self.read_messages(body)),
            system=self.read_system(body),
            tools=self.read_tools(body),
            tool_choice=self.read_tool_choice(body),
            output=self.read_output(body),
            settings=self.read_settings(body),
            is_partial=self.is_partial(body),
            dialect=self.dialect,
            body=body,
        )

    def write(self, conversation: Conversation) -> Json:
        """Return the body for a conversation: the very object that was read, if nothing has changed since.

        A conversation from another dialect is written from its typed fields alone.
        """
        if conversation.dialect not in (self.dialect, ""):
            conversation = conversation.portable()
        body = self.with_messages(conversation.body, conversation.system, conversation.messages)
        body = self.with_tools(body, conversation.tools)
        if conversation.tool_choice != self.read_tool_choice(body):
            body = self.with_tool_choice(body, conversation.tool_choice)
        if conversation.output != self.read_output(body):
            body = self.with_output(body, conversation.output)
        now = self.read_settings(body)
        changes = {
            name: new for name, new in structs.asdict(conversation.settings).items() if new != getattr(now, name)
        }
        return self.with_settings(body, **changes)

    def read_settings(self, body: Json) -> Settings:
        found: dict[str, Any] = {"store": False, **self.default_settings}
        for name, paths in self.setting_paths.items():
            for path in paths:
                if type(value := get(body, path)) in _SETTING_TYPES.get(name, (str,)):
                    found[name] = value
                    break
        if (stop := found.get("stop")) is not None:
            found["stop"] = (stop,) if isinstance(stop, str) else tuple(stop)
        return Settings(**found)

    def with_settings(self, body: Json, **changes: Any) -> Json:
        """Change some of `Settings`, without reading the messages. None removes a setting."""
        for name, value in changes.items():
            paths = self.setting_paths.get(name, ())
            for path in [path for path in paths if get(body, path) not in (MISSING, None)] or paths[:1]:
                written = list(value) if isinstance(value, tuple) else value
                body = drop(body, path) if value is None else put(body, path, written)
        return body

    def asks_nothing(self, path: str, value: Any) -> bool:
        """Whether a field with this value means the same as no field."""
        defaults = self.fields.defaults
        return value is None or value in ([defaults[path]] if path in defaults else ([], {}))

    def without_field(self, body: Json, path: str) -> Json:
        """Remove a field, and any other that the API refuses without it."""
        return drop(body, path)

    def blank(self, body: Json) -> Json:
        """Return the fields of a client's body that a request of the proxy's own, to the same model, must have too."""
        return {}

    def signature_block(self, call_id: str, signature: str) -> Reasoning | None:
        """Make the block in which a router wants a call's thought signature, if this API has such a block."""
        return None

    def read_backwards(self, body: Json) -> Iterator[Message]:
        """Yield the messages from the last to the first. A dialect may read each only when it is asked for."""
        return reversed(list(self.read_messages(body)))

    def read_system(self, body: Json) -> tuple[Content, ...]:
        return ()

    def is_partial(self, body: Json) -> bool:
        """Whether earlier turns are stored at the provider."""
        return False

    def loaded_tools(self, body: Json) -> Iterator[Tool]:
        """Yield the tools that are declared elsewhere than in the request's list, as in mid-conversation."""
        return iter(())

    @abstractmethod
    def read_messages(self, body: Json) -> Iterator[Message]: ...

    @abstractmethod
    def with_messages(self, body: Json, system: Sequence[Content], messages: Sequence[Message]) -> Json:
        """Return the body with this system prompt and these messages: the same object, if it has them."""

    @abstractmethod
    def read_tools(self, body: Json) -> tuple[Tool, ...]: ...

    @abstractmethod
    def tool_named(self, body: Json, name: str) -> Tool | None:
        """Find a tool in the request's own list, without reading the others. None does not prove that it is absent."""

    @abstractmethod
    def with_tools(self, body: Json, tools: Sequence[Tool]) -> Json:
        """Return the body with these tools: the same object, if it has them."""

    @abstractmethod
    def read_tool_choice(self, body: Json) -> ToolChoice: ...

    @abstractmethod
    def with_tool_choice(self, body: Json, choice: ToolChoice) -> Json: ...

    @abstractmethod
    def read_output(self, body: Json) -> OutputFormat | None: ...

    @abstractmethod
    def with_output(self, body: Json, output: OutputFormat | None) -> Json: ...


def take(rest: Json, key: str) -> str:
    """Remove and return a field that is a string, and not empty. Any other value stays, as not understood."""
    value = rest.get(key)
    if type(value) is not str or not value:
        return ""
    del rest[key]
    return value


def take_flag(rest: Json, key: str) -> bool:
    """Remove a field if it is true, and say whether it was."""
    return rest.get(key) is True and bool(rest.pop(key))


def take_objects(rest: Json, key: str) -> list[Json]:
    """Remove and return a field that is a list of objects, and not empty."""
    value = rest.get(key)
    return rest.pop(key) if value and type(value) is list and all(type(item) is dict for item in value) else []


def unread(rest: Json) -> tuple[str, ...]:
    """Return the names of the fields that are left over and not blank."""
    return tuple(key for key, value in rest.items() if is_filled(value))
