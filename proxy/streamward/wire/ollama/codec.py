"""Reads a request to Ollama's own API into a conversation, and writes one back."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, ClassVar

from msgspec import structs

from streamward.wire.api_fields import ApiFields
from streamward.wire.call_ids import CallNamer, as_given
from streamward.wire.codec import Codec, take, take_objects, unread
from streamward.wire.common_codec import listed_tool, read_tool, tool_fields, unknown_message
from streamward.wire.conversation import (
    Content,
    Media,
    Message,
    OutputFormat,
    Reasoning,
    Settings,
    TextContent,
    Tool,
    ToolCall,
    ToolChoice,
    ToolResult,
    Unknown,
    image_type,
    text_in,
)
from streamward.wire.fields import filled, without
from streamward.wire.jsonio import Json, as_dict, as_dicts, as_str, loads_exactly

FIELDS = ("messages", "prompt", "system", "images", "tools", "format", "keep_alive")
_RELIED_ON = ("raw", "suffix", "template", "context", "truncate", "shift", "logprobs", "top_logprobs")
OPTIONS = ("stop", "temperature", "top_p", "top_k", "seed", "presence_penalty", "frequency_penalty")


class OllamaCodec(Codec):
    dialect = "ollama"
    has_text_arguments = False
    fields = ApiFields(
        effort=("think",),
        holders=("messages", "tools"),
        nests=("tool_calls",),
        known=frozenset((*FIELDS, "model", "stream", "options", "think", *_RELIED_ON)),
        plain_reasoning="thinking",
        call_list="tool_calls",
    )
    default_settings: ClassVar[Mapping[str, Any]] = {"streamed": True}
    setting_paths: ClassVar[Mapping[str, tuple[str, ...]]] = {
        "model": ("model",),
        "streamed": ("stream",),
        "max_tokens": ("options.num_predict",),
        "effort": ("think",),
    } | {name: (f"options.{name}",) for name in OPTIONS}

    def blank(self, body: Json) -> Json:
        """Returns the options that a request must repeat, since Ollama loads the model again if they differ."""
        options = without(as_dict(body.get("options")), *OPTIONS, "num_predict")
        return filled(options=options) | {key: body[key] for key in ("keep_alive", "think") if key in body}

    def read_settings(self, body: Json) -> Settings:
        settings, think = super().read_settings(body), body.get("think")
        limit = settings.max_tokens if (settings.max_tokens or 0) > 0 else None
        thinking = ("enabled" if think else "disabled") if isinstance(think, bool) else None
        return structs.replace(settings, max_tokens=limit, thinking=thinking)

    def with_settings(self, body: Json, **changes: Any) -> Json:
        if "thinking" in changes:
            thinking = changes.pop("thinking")
            body = body | {"think": thinking != "disabled"} if thinking else without(body, "think")
        return super().with_settings(body, **changes)

    def read_messages(self, body: Json) -> Iterator[Message]:
        ids = CallNamer()
        return (_read_message(item, ids) for item in body.get("messages") or ())

    def read_backwards(self, body: Json) -> Iterator[Message]:
        return (_read_message(item, CallNamer()) for item in reversed(body.get("messages") or ()))

    def with_messages(self, body: Json, system: Sequence[Content], messages: Sequence[Message]) -> Json:
        names = {call.id: call.name for message in messages for call in message.all(ToolCall)}
        led = [Message("system", tuple(system)), *messages] if system else messages
        items = [item for message in led for item in message.source or _write_message(message, names)]
        return body if items == body.get("messages") else body | {"messages": items}

    def read_tools(self, body: Json) -> tuple[Tool, ...]:
        return tuple(map(read_tool, as_dicts(body.get("tools"))))

    def tool_named(self, body: Json, name: str) -> Tool | None:
        return listed_tool(body, name)

    def with_tools(self, body: Json, tools: Sequence[Tool]) -> Json:
        written = [tool.source or _write_tool(tool) for tool in tools]
        return body if written == as_dicts(body.get("tools")) else without(body, "tools") | filled(tools=written)

    def read_tool_choice(self, body: Json) -> ToolChoice:
        return ToolChoice()

    def with_tool_choice(self, body: Json, choice: ToolChoice) -> Json:
        """Ollama has no way to demand or forbid a call."""
        return body

    def read_output(self, body: Json) -> OutputFormat | None:
        if isinstance(asked := body.get("format"), dict):
            return OutputFormat("schema", asked)
        return OutputFormat("json") if asked == "json" else None

    def with_output(self, body: Json, output: OutputFormat | None) -> Json:
        return body | {"format": output.schema or "json"} if output else without(body, "format")


class GenerateCodec(OllamaCodec):
    """/api/generate takes one prompt. A conversation of more turns is written as a request to /api/chat."""

    def is_partial(self, body: Json) -> bool:
        return bool(body.get("context"))

    def read_system(self, body: Json) -> tuple[Content, ...]:
        return (TextContent(system),) if (system := as_str(body.get("system"))) else ()

    def read_backwards(self, body: Json) -> Iterator[Message]:
        return reversed(list(self.read_messages(body)))

    def read_messages(self, body: Json) -> Iterator[Message]:
        if "prompt" not in body:
            return super().read_messages(body)
        return iter([Message("user", (TextContent(as_str(body["prompt"])), *_take_images(dict(body))))])

    def with_messages(self, body: Json, system: Sequence[Content], messages: Sequence[Message]) -> Json:
        keys = ("prompt", "system", "images")
        if len(messages) != 1 or "prompt" not in body:
            return super().with_messages(without(body, *keys) if "prompt" in body else body, system, messages)
        images = [image.data for image in messages[0].all(Media)]
        written = filled(prompt=messages[0].text, system=text_in(system), images=images)
        return body if written == filled(**{key: body.get(key) for key in keys}) else without(body, *keys) | written


def _read_message(item: Any, ids: CallNamer) -> Message:
    if not isinstance(item, dict):
        return unknown_message(item)
    rest = dict(item)
    role, thought, text = take(rest, "role").lower(), take(rest, "thinking"), take(rest, "content")
    content: list[Content] = [TextContent(text)] if text else []
    content += _take_images(rest)
    if role == "tool":
        name = take(rest, "tool_name") or take(rest, "name")
        content = [ToolResult(ids.of_result(take(rest, "tool_call_id"), name), tuple(content), name)]
    content[:0] = [Reasoning(thought, form="plain")] if thought else []
    content += [_read_call(call, ids) for call in take_objects(rest, "tool_calls")]
    return Message(role, tuple(content), unread=unread(rest), source=(item,), extra=rest)


def _take_images(rest: Json) -> list[Media]:
    images = rest.get("images")
    if not (images and isinstance(images, list) and all(isinstance(image, str) for image in images)):
        return []
    # Ollama is not told an image's type, and other APIs must be.
    return [Media("image", image_type(data) or "image/jpeg", data) for data in rest.pop("images")]


def _read_call(call: Json, ids: CallNamer) -> ToolCall:
    function = as_dict(call.get("function"))
    name, rest = as_str(function.get("name")), without(call, "id", "function")
    call_id = ids.of_call(as_str(call.get("id")), name)
    return ToolCall(call_id, name, function.get("arguments"), source=call, extra=rest)


def _write_message(message: Message, names: dict[str, str]) -> Iterator[Any]:
    """Yields an item for each result, and one for whatever else the message says."""
    if message.role == "other":
        yield from (piece.value for piece in message.all(Unknown))
        return
    results = message.all(ToolResult)
    for result in results:
        named = filled(tool_name=result.name or names.get(result.call_id), tool_call_id=as_given(result.call_id))
        yield (message.extra if message.role == "tool" else {}) | {"role": "tool"} | _said(result.content) | named
    if len(results) < len(message.content) or not results:
        thought = "".join(piece.text for piece in message.all(Reasoning))
        calls = [call.source or _write_call(call) for call in message.all(ToolCall)]
        role = {"developer": "system", "tool": "user"}.get(message.role, message.role)
        said = {"role": role} | _said(message.content) | filled(thinking=thought, tool_calls=calls)
        yield said | without(message.extra, *filled(**said))


def _said(content: Sequence[Content]) -> Json:
    text = "\n\n".join(piece.text for piece in content if isinstance(piece, TextContent))
    return {"content": text} | filled(images=[piece.data for piece in content if isinstance(piece, Media)])


def _write_call(call: ToolCall) -> Json:
    given = call.arguments or {}
    function = {"name": call.name, "arguments": loads_exactly(given) if isinstance(given, str) else given}
    return call.extra | filled(id=as_given(call.id)) | {"function": function}


def _write_tool(tool: Tool) -> Json:
    return {"type": "function"} | tool.extra | {"function": as_dict(tool.extra.get("function")) | tool_fields(tool)}
