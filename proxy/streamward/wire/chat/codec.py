"""Reads a Chat Completions request into a conversation, and writes one back."""

from collections.abc import Iterator, Sequence
from typing import Any, Literal

from streamward.wire.codec import take, take_objects
from streamward.wire.common_codec import (
    COMMON_SETTINGS,
    CommonCodec,
    as_text_arguments,
    located,
    message_of,
    take_cache_mark,
    tool_fields,
    unknown_message,
    untyped,
    url_of,
    with_openai_choice,
)
from streamward.wire.conversation import (
    Content,
    Media,
    Message,
    OutputFormat,
    Reasoning,
    Tool,
    ToolCall,
    ToolChoice,
    ToolResult,
    Unknown,
)
from streamward.wire.fields import drop, filled, get, put, without
from streamward.wire.jsonio import Json, as_dict, as_str

THOUGHT_SIGNATURE = "extra_content.google.thought_signature"
_GRAMMAR_KEYS = ("grammar", "json_schema", "guided_json", "guided_regex", "guided_grammar", "structured_outputs")
_REASONING_FIELDS: dict[Literal["plain", "renamed"], str] = {"plain": "reasoning_content", "renamed": "reasoning"}
_AUDIO_TYPES = {"mp3": "audio/mpeg"}


class ChatCodec(CommonCodec):
    dialect = "chat"
    has_call_signatures = True
    may_need_strings = True
    fields = CommonCodec.fields._replace(
        defaults={**CommonCodec.fields.defaults, "store": False},
        limit_names=("max_tokens", "max_completion_tokens"),
        litter=("annotations", "provider_specific_fields", "index", "timestamp", "parsed", "parsed_arguments"),
        plain_reasoning="reasoning_content",
        call_list="tool_calls",
    )
    setting_paths = COMMON_SETTINGS | {
        "max_tokens": ("max_tokens", "max_completion_tokens"),
        "choices": ("n",),
        "stop": ("stop",),
        "effort": ("reasoning_effort", "reasoning.effort", "output_config.effort"),
        "verbosity": ("verbosity",),
        "store": ("store",),
        "user": ("user",),
        "cache_key": ("prompt_cache_key",),
    }

    def signature_block(self, call_id: str, signature: str) -> Reasoning | None:
        return Reasoning("", signature, "redacted", extra={"id": call_id, "format": "google-gemini-v1"})

    def read_messages(self, body: Json) -> Iterator[Message]:
        return map(self.read_message, self.items(body))

    def read_message(self, item: Any) -> Message:
        if not isinstance(item, dict):
            return unknown_message(item)
        rest = dict(item)
        content = self.take_content(rest, "content")
        if item.get("role") == "tool":
            call_id, name, mark = take(rest, "tool_call_id"), take(rest, "name"), take_cache_mark(rest)
            result = ToolResult(call_id, content, name, source=item, extra=rest, cache_mark=mark)
            return Message("tool", (result,), source=(item,))
        calls = map(_read_call, take_objects(rest, "tool_calls"))
        return message_of(item, rest, (*_take_reasoning(rest), *content, *calls))

    def with_messages(self, body: Json, system: Sequence[Content], messages: Sequence[Message]) -> Json:
        return self.with_items(body, [Message("system", tuple(system)), *messages] if system else messages)

    def write_message(self, message: Message) -> Iterator[Any]:
        results = message.all(ToolResult)
        yield from (result.source or self._write_result(result) for result in results)
        if results and len(results) == len(message.content):
            return
        if message.role == "other":
            yield from (piece.value for piece in message.all(Unknown))
            return
        said = [piece for piece in message.content if not isinstance(piece, ToolCall | ToolResult | Reasoning)]
        calls = [call.source or _write_call(call) for call in message.all(ToolCall)]
        written = self.write_spoken(message, message.role, said)
        if calls and not said:
            written["content"] = message.extra.get("content")
        yield written | _write_reasoning(message.all(Reasoning)) | filled(tool_calls=calls)

    def _write_result(self, result: ToolResult) -> Json:
        content = {"content": self.write_content(result.content)} if result.content else {}
        named = filled(tool_call_id=result.call_id, name=result.name)
        return {"role": "tool", **named, "content": ""} | untyped(result) | named | content

    def read_other_block(self, kind: str, rest: Json, known: Json) -> Content | None:
        if kind not in ("image_url", "video_url", "input_audio", "file") or not isinstance(rest.get(kind), dict):
            return None
        inner = rest[kind] = dict(rest[kind])
        if kind == "input_audio":
            form = take(inner, "format")
            return Media("audio", form and _AUDIO_TYPES.get(form, f"audio/{form}"), take(inner, "data"), **known)
        if kind == "file":
            named: Json = {"file_id": take(inner, "file_id"), "filename": take(inner, "filename")}
            return Media("document", **located(take(inner, "file_data")), **named, **known)
        return Media("image" if kind == "image_url" else "video", **located(take(inner, "url")), **known)

    def write_other_block(self, piece: Content) -> Json:
        assert isinstance(piece, Media)
        if piece.kind == "audio":
            form = "mp3" if piece.media_type == _AUDIO_TYPES["mp3"] else piece.media_type.partition("/")[2]
            kind, fields = "input_audio", filled(data=piece.data, format=form)
        elif piece.kind == "document":
            kind, fields = "file", filled(filename=piece.filename, file_data=url_of(piece), file_id=piece.file_id)
        else:
            kind, fields = f"{piece.kind}_url", filled(url=url_of(piece))
        return {"type": kind} | untyped(piece) | {kind: as_dict(piece.extra.get(kind)) | fields}

    def write_tool(self, tool: Tool) -> Json:
        key = "custom" if tool.kind == "free_form" else "function"
        members = filled(tools=[member.source or self.write_tool(member) for member in tool.members])
        outer = {"type": tool.builtin or key} | untyped(tool) | filled(defer_loading=tool.is_deferred) | members
        if tool.extra and not isinstance(tool.extra.get(key), dict):  # it came in another API's form
            return outer | tool_fields(tool, "input_schema" if "type" not in tool.extra else "parameters")
        return outer | {key: as_dict(tool.extra.get(key)) | tool_fields(tool)}

    def with_tool_choice(self, body: Json, choice: ToolChoice) -> Json:
        named = [{"type": "function", "function": {"name": name}} for name in choice.names]
        allowed = {"type": "allowed_tools", "allowed_tools": {"mode": choice.mode or "auto", "tools": named}}
        return with_openai_choice(body, choice, named, allowed)

    def read_output(self, body: Json) -> OutputFormat | None:
        asked = as_dict(body.get("response_format"))
        kind, inner = asked.get("type"), as_dict(asked.get("json_schema"))
        if any(map(body.get, _GRAMMAR_KEYS)) or kind not in (None, "text", "json_object", "json_schema"):
            return OutputFormat("other")
        if kind in (None, "text"):
            return None
        # llama.cpp takes a schema beside `json_object`.
        schema = as_dict(inner.get("schema") or asked.get("schema"))
        if not schema and kind == "json_object":
            return OutputFormat("json")
        return OutputFormat("schema", schema, as_str(inner.get("name")), inner.get("strict") is True)

    def with_output(self, body: Json, output: OutputFormat | None) -> Json:
        body = without(body, "response_format", *_GRAMMAR_KEYS)
        if output and output.kind == "schema":
            inner = {"name": output.name or "response", "schema": output.schema} | filled(strict=output.is_strict)
            body["response_format"] = {"type": "json_schema", "json_schema": inner}
        elif output and output.kind == "json":
            body["response_format"] = {"type": "json_object"}
        return body


def _read_call(call: Json) -> ToolCall:
    is_free_form = call.get("type") == "custom"
    key, arguments_key = ("custom", "input") if is_free_form else ("function", "arguments")
    signature = as_str(get(call, THOUGHT_SIGNATURE))
    rest = drop(call, THOUGHT_SIGNATURE) if signature else dict(call)
    inner = dict(as_dict(call.get(key)))
    if inner:
        rest[key] = inner
    arguments = None if inner.get(arguments_key) is None else inner.pop(arguments_key)
    call_id, name, mark = take(rest, "id"), take(inner, "name"), take_cache_mark(rest)
    return ToolCall(call_id, name, arguments, "", is_free_form, signature, source=call, extra=rest, cache_mark=mark)


def _write_call(call: ToolCall) -> Json:
    key, arguments_key = ("custom", "input") if call.is_free_form else ("function", "arguments")
    arguments = {} if call.arguments is None else {arguments_key: as_text_arguments(call.arguments)}
    inner = as_dict(call.extra.get(key)) | filled(name=call.name) | arguments
    written = {"id": call.id, "type": key} | untyped(call) | filled(id=call.id) | {key: inner}
    return put(written, THOUGHT_SIGNATURE, call.signature) if call.signature else written


def _take_reasoning(rest: Json) -> Iterator[Reasoning]:
    for form, key in _REASONING_FIELDS.items():
        if key in rest:
            value = rest.pop(key)
            yield Reasoning(as_str(value), form=form, extra={} if isinstance(value, str) else {key: value})
    for detail in take_objects(rest, "reasoning_details"):  # OpenRouter's
        extra = dict(detail)
        if data := take(extra, "data"):
            yield Reasoning("", data, "redacted", source=detail, extra=extra)
        else:
            text = take(extra, "summary" if detail.get("type") == "reasoning.summary" else "text")
            yield Reasoning(text, take(extra, "signature"), source=detail, extra=extra)


def _write_reasoning(pieces: list[Reasoning]) -> Json:
    written: Json = filled(
        reasoning_details=[piece.source or _write_detail(piece) for piece in pieces if piece.is_block]
    )
    for form, key in _REASONING_FIELDS.items():
        if same := [piece for piece in pieces if piece.form == form]:
            written[key] = "\n\n".join(piece.text for piece in same if piece.text) or same[0].extra.get(key, "")
    return written


def _write_detail(piece: Reasoning) -> Json:
    if piece.form == "redacted":
        return {"type": "reasoning.encrypted"} | piece.extra | {"data": piece.signature}
    key = "summary" if piece.extra.get("type") == "reasoning.summary" else "text"
    return {"type": "reasoning.text"} | piece.extra | filled(**{key: piece.text}, signature=piece.signature)
