"""Reads a Messages request into a conversation, and writes one back."""

from collections.abc import Iterator, Sequence
from typing import Any

from streamward.wire.codec import take, take_flag
from streamward.wire.common_codec import COMMON_SETTINGS, CommonCodec, tool_fields, untyped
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
from streamward.wire.jsonio import Json, as_dict, object_in


class MessagesCodec(CommonCodec):
    dialect = "messages"
    has_text_arguments = False
    needs_limit = True
    setting_paths = COMMON_SETTINGS | {
        "max_tokens": ("max_tokens",),
        "stop": ("stop_sequences",),
        "effort": ("output_config.effort", "reasoning_effort", "reasoning.effort"),
        "on_voided_reasoning": ("thinking.block_binding.prefix_mismatch_behavior",),
        "previous_reply": ("thread.previous_message_id",),
        "user": ("metadata.user_id",),
    }

    def is_partial(self, body: Json) -> bool:
        return bool(body.get("thread"))

    def with_settings(self, body: Json, **changes: Any) -> Json:
        """A thread is what stores a reply. One that has no earlier message holds no history, so it can be left out."""
        if changes.get("store") is False and body.get("thread") and not self.read_settings(body).previous_reply:
            body = drop(body, "thread")
        return super().with_settings(body, **changes)

    def read_system(self, body: Json) -> tuple[Content, ...]:
        return self.take_content({"system": body.get("system")}, "system")

    def read_messages(self, body: Json) -> Iterator[Message]:
        return map(self.read_message, self.items(body))

    def with_messages(self, body: Json, system: Sequence[Content], messages: Sequence[Message]) -> Json:
        if not system:
            body = without(body, "system") if self.read_system(body) else body
        elif (written := self.write_content(system)) != body.get("system"):
            body = body | {"system": written}
        joined: list[Message] = []
        for message in messages:  # results go at the head of the user's next message
            if joined and joined[-1].role == "tool" and not joined[-1].source and message.role in ("user", "tool"):
                message = message.but(content=joined.pop().content + message.content)
            joined.append(message)
        return self.with_items(body, joined)

    def write_message(self, message: Message) -> Iterator[Any]:
        if message.role == "other":
            yield from (piece.value for piece in message.all(Unknown))
        else:
            yield self.write_spoken(message, "user" if message.role == "tool" else message.role, message.content)

    def read_other_block(self, kind: str, rest: Json, known: Json) -> Content | None:
        match kind:
            case "tool_use":
                arguments = None if rest.get("input") is None else rest.pop("input")
                return ToolCall(take(rest, "id"), take(rest, "name"), arguments, **known)
            case "tool_result":
                content, is_error = self.take_content(rest, "content"), take_flag(rest, "is_error")
                return ToolResult(take(rest, "tool_use_id"), content, is_error=is_error, **known)
            case "thinking":
                return Reasoning(take(rest, "thinking"), take(rest, "signature"), **known)
            case "redacted_thinking":
                return Reasoning("", take(rest, "data"), "redacted", **known)
            case "image" | "document" if get(rest, "source.type") in ("base64", "url", "file"):
                inner = rest["source"] = dict(rest["source"])
                where: Json = {key: take(inner, key) for key in ("media_type", "data", "url", "file_id")}
                return Media("image" if kind == "image" else "document", **where, filename=take(rest, "title"), **known)
        return None

    def write_other_block(self, piece: Content) -> Json:
        match piece:
            case ToolCall(arguments=given):
                parsed = object_in(given.encode(errors="replace")) if isinstance(given, str) else None
                arguments = {} if given is None else {"input": parsed if parsed or given == "{}" else given}
                return {"type": "tool_use"} | untyped(piece) | filled(id=piece.id, name=piece.name) | arguments
            case ToolResult():
                content = {"content": self.write_content(piece.content)} if piece.content else {}
                named = filled(tool_use_id=piece.call_id, is_error=piece.is_error)
                return {"type": "tool_result"} | untyped(piece) | named | content
            case Reasoning(form="redacted"):
                return {"type": "redacted_thinking"} | untyped(piece) | filled(data=piece.signature)
            case Reasoning():
                said = filled(thinking=piece.text, signature=piece.signature)
                return {"type": "thinking", "thinking": ""} | untyped(piece) | said
        assert isinstance(piece, Media)
        where = filled(media_type=piece.media_type, data=piece.data, url=piece.url, file_id=piece.file_id)
        kind = "base64" if piece.data else "url" if piece.url else "file"
        source = {"type": kind} | as_dict(piece.extra.get("source")) | where
        return {"type": piece.kind} | untyped(piece) | {"source": source} | filled(title=piece.filename)

    def write_tool(self, tool: Tool) -> Json:
        members = [member.source or self.write_tool(member) for member in tool.members]
        typed = tool_fields(tool, "input_schema") | filled(defer_loading=tool.is_deferred, tools=members)
        return filled(type=tool.builtin) | untyped(tool) | typed

    def with_tool_choice(self, body: Json, choice: ToolChoice) -> Json:
        if choice == ToolChoice():
            return without(body, "tool_choice")
        written: Json = {"type": "any" if choice.mode == "required" else choice.mode or "auto"}
        if choice.mode == "required" and len(choice.names) == 1:
            written = {"type": "tool", "name": choice.names[0]}
        if choice.parallel is not None and choice.mode != "none":
            written["disable_parallel_tool_use"] = not choice.parallel
        return body | {"tool_choice": written}

    def read_output(self, body: Json) -> OutputFormat | None:
        if not (asked := body.get("output_format") or as_dict(body.get("output_config")).get("format")):
            return None
        is_schema = as_dict(asked).get("type") == "json_schema"
        return (
            OutputFormat("schema", as_dict(asked.get("schema")), is_strict=True) if is_schema else OutputFormat("other")
        )

    def with_output(self, body: Json, output: OutputFormat | None) -> Json:
        body = drop(drop(body, "output_format"), "output_config.format")
        if not output or output.kind == "other":
            return body
        return put(body, "output_config.format", {"type": "json_schema", "schema": output.schema or {"type": "object"}})
