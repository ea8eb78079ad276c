"""A Responses request, and the ways in which the proxy may reword one."""

from collections.abc import Iterator
from typing import Any

from streamward.wire.blocks import OWN_MARK
from streamward.wire.dialect import Continuation, History, Request, as_tagged, text_of
from streamward.wire.jsonio import Json, as_dict, as_dicts, as_int, as_str

LIFTED_ID = f"rs_{OWN_MARK}_"
ABANDONED_CONTENT = f"{OWN_MARK}:abandoned"
_CLIENT_TOOLS = ("function", "custom", "namespace", "local_shell", "apply_patch", "computer")
_SMALLEST_LIMIT = 16


class ResponsesRequest(Request):
    stops_after_calls = True

    def __init__(self, body: bytes, data: Json) -> None:
        super().__init__(body, data)
        self.max_tokens = as_int(data.get("max_output_tokens"))

    @property
    def joinable(self) -> bool:
        # A stored id must be the one that holds the answer.
        stored = self.data.get("store") is not False or self.data.get("conversation")
        return not (stored or self.data.get("top_logprobs") or "logprobs" in str(self.data.get("include")))

    @property
    def structured(self) -> bool:
        return bool(as_dict(as_dict(self.data.get("text")).get("format")).get("type", "text") != "text")

    @property
    def repeatable(self) -> bool:
        tools = as_dicts(self.data.get("tools"))
        return not self.data.get("conversation") and all(as_str(t.get("type")).startswith(_CLIENT_TOOLS) for t in tools)

    def takes_prefill(self, with_fields: bool) -> bool:
        return False

    def references(self) -> Iterator[str]:
        data = self.data
        yield as_str(data.get("previous_response_id"))
        yield as_str(data.get("conversation")) or as_str(as_dict(data.get("conversation")).get("id"))
        for item in reversed(as_dicts(data.get("input"))):
            if not _is_own(item):
                by_id = item.get("type", "message" if "role" in item else None) in ("item_reference", "reasoning", None)
                yield as_str(item.get("encrypted_content")) or (as_str(item.get("id")) if by_id else "")
                yield from (as_str(part.get("file_id")) for part in as_dicts(item.get("content")))
        yield as_str(as_dict(data.get("prompt")).get("id"))

    def spoken(self) -> Iterator[tuple[str, str]]:
        yield "system", text_of(self.data.get("instructions"))
        for item in as_dicts(_items(self.data)):
            yield as_str(item.get("role")), text_of(item.get("content"))

    def with_history(self, data: Json, history: History) -> Json:
        if OWN_MARK.encode() not in self.body or not any(map(_is_own, as_dicts(data.get("input")))):
            return data
        items, thought = [], ""
        for item in data["input"]:
            if _is_own(as_dict(item)):
                lifted = history == "inline" and as_str(item.get("id")).startswith(LIFTED_ID)
                thought = text_of(item.get("summary")) if lifted else ""
                continue
            if thought and as_dict(item).get("role") == "assistant":
                item = {"role": "assistant", "content": as_tagged(thought) + text_of(item.get("content"))}
            elif thought:
                items.append({"role": "assistant", "content": as_tagged(thought)})
            items.append(item)
            thought = ""
        return data | {"input": items}

    def continued(self, data: Json, continuation: Continuation) -> Json:
        data = data | {"input": continuation.appended_to(_items(data))}
        if continuation.max_tokens:
            data["max_output_tokens"] = max(continuation.max_tokens, _SMALLEST_LIMIT)
        return data


def _items(data: Json) -> list[Any]:
    given = data.get("input")
    return given if isinstance(given, list) else [{"role": "user", "content": given}] if given else []


def _is_own(item: Json) -> bool:
    return as_str(item.get("id")).startswith(LIFTED_ID) or item.get("encrypted_content") == ABANDONED_CONTENT
