"""Reads a request to Gemini into a conversation, and writes one back."""

import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from typing import Any, ClassVar, Literal

from msgspec import structs

from streamward.wire.api_fields import ApiFields
from streamward.wire.call_ids import CallNamer
from streamward.wire.codec import Codec, take
from streamward.wire.conversation import (
    SYSTEM_ROLES,
    Content,
    Message,
    OutputFormat,
    Settings,
    Tool,
    ToolCall,
    ToolChoice,
)
from streamward.wire.fields import drop, filled, put, rename, without
from streamward.wire.gemini.contents import read_content, read_parts, write_content, write_parts
from streamward.wire.gemini.spelling import as_json_schema, enum_name, field, key_of, listed, snake
from streamward.wire.jsonio import Json, as_dict, as_str

FIELDS = ("contents", "systemInstruction", "tools", "toolConfig", "model", "labels")
_RELIED_ON = ("safetySettings", "cachedContent", "modelArmorConfig", "serviceTier", "store", "continuationToken")
_CONFIG = "generationConfig"
_SAMPLING: dict[str, tuple[float, float]] = {
    "temperature": (0, 2),
    "topP": (0, 1),
    "topK": (0, math.inf),
    "presencePenalty": (-2, 2),
    "frequencyPenalty": (-2, 2),
}
_SETTINGS = {
    "max_tokens": "maxOutputTokens",
    "choices": "candidateCount",
    "stop": "stopSequences",
    "temperature": "temperature",
    "top_p": "topP",
    "top_k": "topK",
    "seed": "seed",
    "presence_penalty": "presencePenalty",
    "frequency_penalty": "frequencyPenalty",
    "thinking_budget": "thinkingConfig.thinkingBudget",
    "effort": "thinkingConfig.thinkingLevel",
}
_MODES: dict[str, Literal["auto", "none", "required"]] = {"AUTO": "auto", "NONE": "none", "ANY": "required"}
_NUMBERED_MODES = ("MODE_UNSPECIFIED", "AUTO", "ANY", "NONE")
_SCHEMA_KEYS = ("responseMimeType", "responseSchema", "responseJsonSchema")

#: The fields of the generation config that a conversation holds.
CONFIG_FIELDS = (*(path.partition(".")[0] for path in _SETTINGS.values()), *_SCHEMA_KEYS)


def _spellings(path: str) -> tuple[str, ...]:
    """Returns the paths of a setting in the generation config. The SDK for Python mixes both cases."""
    head, dot, rest = path.partition(".")
    tails = _spellings(rest) if rest else ("",)
    return tuple(f"{key}{dot}{tail}" for key in dict.fromkeys((head, snake(head))) for tail in tails)


class GeminiCodec(Codec):
    """The model, and whether to stream, are in the path and not in the body."""

    dialect = "gemini"
    has_text_arguments = False
    has_call_signatures = True
    fields = ApiFields(
        sampling={path: bounds for name, bounds in _SAMPLING.items() for path in _spellings(f"{_CONFIG}.{name}")},
        effort=_spellings(f"{_CONFIG}.thinkingConfig"),
        reporting=("labels",),
        known=frozenset(key for name in (*FIELDS, _CONFIG, *_RELIED_ON) for key in _spellings(name)),
        holders=("contents", "tools"),
        nests=("parts",),
    )
    setting_paths: ClassVar[Mapping[str, tuple[str, ...]]] = {
        name: _spellings(f"{_CONFIG}.{path}") for name, path in _SETTINGS.items()
    }

    def is_partial(self, body: Json) -> bool:
        return bool(field(body, "cachedContent"))

    def read_settings(self, body: Json) -> Settings:
        settings = super().read_settings(body)
        budget, effort = settings.thinking_budget, settings.effort and settings.effort.lower()
        thinking = None if budget is None else "enabled" if budget > 0 else "adaptive" if budget else "disabled"
        budget = budget if thinking == "enabled" else None
        return structs.replace(settings, thinking=thinking, thinking_budget=budget, effort=effort)

    def with_settings(self, body: Json, **changes: Any) -> Json:
        if changes.get("thinking") == "disabled":
            changes |= {"thinking_budget": 0, "effort": None}
        if changes.keys() & _SETTINGS.keys():  # a field must not end up under both spellings
            body = rename(body, snake(_CONFIG), _CONFIG)
            body = rename(body, f"{_CONFIG}.thinking_config", f"{_CONFIG}.thinkingConfig")
        return super().with_settings(body, **changes)

    def read_system(self, body: Json) -> tuple[Content, ...]:
        return read_parts(as_dict(field(body, "systemInstruction")).get("parts"), CallNamer())

    def read_messages(self, body: Json) -> Iterator[Message]:
        ids = CallNamer()
        return (read_content(item, ids) for item in _items(body))

    def read_backwards(self, body: Json) -> Iterator[Message]:
        return (read_content(item, CallNamer()) for item in reversed(_items(body)))

    def with_messages(self, body: Json, system: Sequence[Content], messages: Sequence[Message]) -> Json:
        names = {call.id: call.name for message in messages for call in message.all(ToolCall)}
        said = [message for message in messages if message.source or message.role not in SYSTEM_ROLES]
        if len(said) < len(messages):
            system = [*system, *(piece for message in messages if message not in said for piece in message.content)]
        key, parts = key_of(body, "systemInstruction"), write_parts(system, names)
        if parts != listed(as_dict(body.get(key)).get("parts")):
            body = put(body, f"{key}.parts", parts) if parts else without(body, key)
        items = [item for message in said for item in message.source or write_content(message, names)]
        return body if items == _items(body) else body | {"contents": items}

    def read_tools(self, body: Json) -> tuple[Tool, ...]:
        return tuple(tool for entry in listed(body.get("tools")) for tool in _read_tools(entry))

    def tool_named(self, body: Json, name: str) -> Tool | None:
        declared = (one for entry in listed(body.get("tools")) for one in listed(field(entry, "functionDeclarations")))
        return next((_read_function(one) for one in declared if one.get("name") == name), None)

    def with_tools(self, body: Json, tools: Sequence[Tool]) -> Json:
        if [tool.source for tool in tools] == [tool.source for tool in self.read_tools(body)]:
            return body
        entries: list[Json] = []
        for is_builtin, run in groupby(tools, lambda tool: tool.kind == "builtin"):
            written = [tool.source or (tool.extra if is_builtin else _write_function(tool)) for tool in run]
            entries += written if is_builtin else [{"functionDeclarations": written}]
        return without(body, "tools") | filled(tools=entries)

    def read_tool_choice(self, body: Json) -> ToolChoice:
        config = as_dict(field(as_dict(field(body, "toolConfig")), "functionCallingConfig"))
        names = field(config, "allowedFunctionNames")
        allowed = tuple(map(as_str, names)) if isinstance(names, list) else ()
        return ToolChoice(_MODES.get(enum_name(config.get("mode"), _NUMBERED_MODES).upper()), allowed)

    def with_tool_choice(self, body: Json, choice: ToolChoice) -> Json:
        body = drop(rename(body, "tool_config", "toolConfig"), "toolConfig.function_calling_config")
        mode = next((word for word, meant in _MODES.items() if meant == choice.mode), None)
        config, path = filled(mode=mode, allowedFunctionNames=list(choice.names)), "toolConfig.functionCallingConfig"
        return put(body, path, config) if config else drop(body, path)

    def read_output(self, body: Json) -> OutputFormat | None:
        config = as_dict(field(body, _CONFIG))
        if (media_type := field(config, "responseMimeType")) != "application/json":
            return None if media_type in (None, "", "text/plain") else OutputFormat("other")
        schema = as_dict(field(config, "responseJsonSchema") or as_json_schema(field(config, "responseSchema")))
        return OutputFormat("schema", schema) if schema else OutputFormat("json")

    def with_output(self, body: Json, output: OutputFormat | None) -> Json:
        key = key_of(body, _CONFIG)
        config = without(as_dict(body.get(key)), *_SCHEMA_KEYS, *map(snake, _SCHEMA_KEYS))
        if output and output.kind != "other":
            config |= filled(responseMimeType="application/json", responseJsonSchema=output.schema)
        return without(body, key) | filled(**{key: config})


def _items(body: Json) -> list[Any]:
    given = body.get("contents")
    return given if isinstance(given, list) else listed(given)


def _read_tools(entry: Json) -> Iterator[Tool]:
    for key, value in entry.items():
        if key in ("functionDeclarations", "function_declarations"):
            yield from map(_read_function, listed(value))
        elif value is not None:
            own = {key: value}
            yield Tool("", "builtin", builtin=key, takes_plain_calls=False, brings_others=True, source=own, extra=own)


def _read_function(declared: Json) -> Tool:
    rest = dict(declared)
    exact, own = rest.pop(key_of(rest, "parametersJsonSchema"), None), rest.pop("parameters", None)
    schema = as_json_schema(own) if exact is None else exact
    return Tool(take(rest, "name"), "function", take(rest, "description"), schema, source=declared, extra=rest)


def _write_function(tool: Tool) -> Json:
    return tool.extra | filled(name=tool.name, description=tool.description, parametersJsonSchema=tool.schema)
