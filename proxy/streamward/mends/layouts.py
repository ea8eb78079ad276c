"""How each dialect lays out a history: read into the shared view, and written back from it."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any, ClassVar

from streamward.mends.history import History, Message, Part, content_part, content_parts
from streamward.mends.paths import get, put, without
from streamward.wire.jsonio import Json, as_dict, as_dicts, as_str
from streamward.wire.messages.request import MessagesRequest
from streamward.wire.request import Request, text_of
from streamward.wire.responses.request import ResponsesRequest

_THOUGHT_SIGNATURE = "extra_content.google.thought_signature"


class Layout(ABC):
    """A message that no mend has changed is written as the very object that was read."""

    key: ClassVar[str] = "messages"
    text_type: ClassVar[str] = "text"

    @abstractmethod
    def read(self, data: Json) -> History: ...

    @abstractmethod
    def _written(self, message: Message) -> Iterator[Json]: ...

    def write(self, data: Json, history: History) -> Json:
        written = (message.source or self._written(message) for message in history.messages)
        return data | {self.key: [item for items in written for item in items]}

    def _content(self, parts: Sequence[Part]) -> str | list[Json]:
        if all(part.kind == "text" and part.raw is None for part in parts):
            return "\n\n".join(part.value for part in parts)
        return [self._block(part) for part in parts]

    def _block(self, part: Part) -> Json:
        return part.raw if part.raw is not None else {"type": self.text_type, "text": part.value}


class ChatLayout(Layout):
    def read(self, data: Json) -> History:
        return History([self._message(item) for item in data["messages"]])

    def _message(self, item: Any) -> Message:
        if not isinstance(item, dict):
            return _unread(item)
        role = as_str(item.get("role"))
        if role == "tool":
            result = Part("result", item, item.get("content"), as_str(item.get("tool_call_id")))
            return Message(role, (result,), source=(item,))
        details = as_dicts(item.get("reasoning_details"))
        parts = [Part("reasoning", detail, signature=_signature(detail)) for detail in details]
        parts += content_parts(item.get("content"))
        parts += map(self._call, as_dicts(item.get("tool_calls")))
        # An empty list of calls stays among the fields, where a mend finds it.
        read = ("role", "content", *(key for key in ("tool_calls", "reasoning_details") if item.get(key)))
        return Message(role, tuple(parts), without(item, *read), (item,))

    def _call(self, call: Json) -> Part:
        free_form = call.get("type") == "custom"
        inner = as_dict(call.get("custom" if free_form else "function"))
        return Part(
            "call",
            call,
            inner.get("input" if free_form else "arguments"),
            as_str(call.get("id")),
            as_str(inner.get("name")),
            thought_signature_of(call),
            free_form=free_form,
        )

    def _written(self, message: Message) -> Iterator[Json]:
        if message.role == "tool":
            for part in message.parts:
                yield (part.raw or {"role": "tool"}) | {"tool_call_id": part.id, "content": part.value}
            return
        said = [part for part in message.parts if part.kind in ("text", "other")]
        calls = [self._written_call(part) for part in message.all("call")]
        lists = {"tool_calls": calls, "reasoning_details": [part.raw for part in message.all("reasoning")]}
        content = None if calls and not said else self._content(said)
        yield {"role": message.role, "content": content} | message.fields | {k: v for k, v in lists.items() if v}

    def _written_call(self, part: Part) -> Json:
        key, value_key = ("custom", "input") if part.free_form else ("function", "arguments")
        call = as_dict(part.raw)
        call = call | {"id": part.id, key: as_dict(call.get(key)) | {"name": part.name, value_key: part.value}}
        return put(call, _THOUGHT_SIGNATURE, part.signature) if part.signature else call


class MessagesLayout(Layout):
    def read(self, data: Json) -> History:
        messages = [self._message(item) for item in data["messages"]]
        return History(messages, partial=bool(data.get("thread")), has_preamble=True, text_arguments=False)

    def _message(self, item: Any) -> Message:
        if not isinstance(item, dict):
            return _unread(item)
        parts = tuple(self._part(part.raw) if part.raw else part for part in content_parts(item.get("content")))
        return Message(as_str(item.get("role")), parts, without(item, "role", "content"), (item,))

    def _part(self, block: Json) -> Part:
        match block.get("type"):
            case "tool_use":
                return Part("call", block, block.get("input"), as_str(block.get("id")), as_str(block.get("name")))
            case "tool_result":
                failed = bool(block.get("is_error"))
                return Part("result", block, block.get("content"), as_str(block.get("tool_use_id")), failed=failed)
            case "thinking" | "redacted_thinking":
                return Part("reasoning", block, signature=_signature(block))
        return content_part(block)

    def write(self, data: Json, history: History) -> Json:
        # Results that a mend has placed go at the head of the user's next message.
        messages: list[Message] = []
        for message in history.messages:
            if messages and messages[-1].role == "tool" and not messages[-1].source and message.role == "user":
                message = message.but(parts=messages.pop().parts + message.parts)
            messages.append(message)
        return super().write(data, History(messages))

    def _written(self, message: Message) -> Iterator[Json]:
        role = "user" if message.role == "tool" else message.role
        yield {"role": role, "content": self._content(message.parts)} | message.fields

    def _block(self, part: Part) -> Json:
        if part.kind == "call":
            return as_dict(part.raw) | {"id": part.id, "name": part.name, "input": part.value}
        if part.kind == "result":
            block = (part.raw or {"type": "tool_result", "is_error": part.failed}) | {"tool_use_id": part.id}
            return block if part.value is None else block | {"content": part.value}
        return super()._block(part)


class ResponsesLayout(Layout):
    """Items that the model wrote in one go are read as one message, with a part for each."""

    key = "input"
    text_type = "input_text"

    def read(self, data: Json) -> History:
        given = data.get("input")
        items = given if isinstance(given, list) else [{"role": "user", "content": given}] if given else []
        messages: list[Message] = []
        run: list[Part] = []
        partial = bool(data.get("previous_response_id") or data.get("conversation"))
        for item in [*items, None]:
            part = self._output(item) if isinstance(item, dict) else None
            speaks_after_a_call = run and run[-1].kind == "call" and part and part.kind in ("text", "reasoning")
            if run and (part is None or speaks_after_a_call):
                messages.append(Message("assistant", tuple(run), source=tuple(one.raw for one in run)))
                run = []
            if part:
                run.append(part)
                partial |= part.kind == "other" and as_dict(item).get("type") in ("item_reference", None)
            elif item is not None:
                messages.append(self._input(item) if isinstance(item, dict) else _unread(item))
        return History(messages, partial, has_preamble=bool(data.get("instructions")))

    def _output(self, item: Json) -> Part | None:
        kind, item_id = as_str(item.get("type")), as_str(item.get("id"))
        if kind in ("function_call", "custom_tool_call"):
            free_form, names = kind == "custom_tool_call", (as_str(item.get("call_id")), as_str(item.get("name")))
            value = item.get("input" if free_form else "arguments")
            return Part("call", item, value, *names, item_id=item_id, free_form=free_form)
        if kind == "reasoning" or (kind == "item_reference" and item_id.startswith("rs_")):
            return Part("reasoning", item, signature=as_str(item.get("encrypted_content")), item_id=item_id)
        if item.get("role") == "assistant":
            content = item.get("content")
            only_text = all(part.kind == "text" for part in content_parts(content))
            return Part("text" if only_text else "other", item, text_of(content), item_id=item_id)
        return None if "role" in item or kind.endswith(("_output", "_response")) else Part("other", item)

    def _input(self, item: Json) -> Message:
        kind = item.get("type")
        if kind in ("function_call_output", "custom_tool_call_output"):
            call_id, item_id = as_str(item.get("call_id")), as_str(item.get("id"))
            free_form = kind == "custom_tool_call_output"
            result = Part("result", item, item.get("output"), call_id, item_id=item_id, free_form=free_form)
            return Message("tool", (result,), source=(item,))
        if kind not in ("message", None):
            return Message("other" if "role" in item else "tool", (Part("other", item),), source=(item,))
        parts = tuple(content_parts(item.get("content")))
        return Message(as_str(item.get("role")), parts, without(item, "role", "content"), (item,))

    def _written(self, message: Message) -> Iterator[Json]:
        if message.role in ("assistant", "tool"):
            yield from map(self._item, message.parts)
        else:
            yield {"role": message.role, "content": self._content(message.parts)} | message.fields

    def _item(self, part: Part) -> Json:
        item = as_dict(part.raw)
        if part.kind == "other":
            return item
        if not part.item_id:
            item = without(item, "id")
        if part.kind == "call":
            key = "input" if part.free_form else "arguments"
            return item | {"call_id": part.id, "name": part.name, key: part.value}
        if part.kind == "result":
            kind = "custom_tool_call_output" if part.free_form else "function_call_output"
            return item | {"type": kind, "call_id": part.id, "output": part.value}
        return item or {"role": "assistant", "content": part.value}


def layout_of(request: Request) -> Layout:
    if isinstance(request, MessagesRequest):
        return MessagesLayout()
    return ResponsesLayout() if isinstance(request, ResponsesRequest) else ChatLayout()


def _unread(item: Any) -> Message:
    return Message("other", (Part("other"),), source=(item,))


def thought_signature_of(call: Json) -> str:
    """Gemini's, in a Chat Completions call."""
    return as_str(get(call, _THOUGHT_SIGNATURE))


def _signature(block: Json) -> str:
    return as_str(block.get("signature")) or as_str(block.get("data"))
