"""What the core needs to know of a Responses request."""

from collections.abc import Iterator
from typing import ClassVar
from urllib.parse import quote

from streamward.wire.common_request import CommonRequest
from streamward.wire.conversation import Content, TextContent, Unknown
from streamward.wire.fields import filled, without
from streamward.wire.jsonio import Json, as_dict, as_dicts, as_int, as_str
from streamward.wire.request import History, as_tagged, text_of
from streamward.wire.responses.codec import ResponsesCodec, is_reference
from streamward.wire.responses.items import runs_at_the_client
from streamward.wire.seal import OWN_MARK, is_seal, seal_in

RENAMED = f"_{OWN_MARK}_"
LIFTED_ID = f"rs{RENAMED}"
ABANDONED_CONTENT = f"{OWN_MARK}:abandoned"
_BEFORE_A_SUMMARY = "The earlier part of this conversation has been replaced by this summary of it. Carry on from it."
# Codex offers a web search in every request.
_ONLY_READ = ("web_search", "file_search", "tool_search")


class ResponsesRequest(CommonRequest):
    codec: ClassVar[ResponsesCodec] = ResponsesCodec()
    stops_after_calls = True

    def __init__(self, body: bytes, data: Json, path: str = "") -> None:
        super().__init__(body, data, path)
        self.max_tokens = as_int(data.get("max_output_tokens"))

    @property
    def unjoinable(self) -> str | None:
        if self.data.get("conversation"):
            return "the provider's conversation would hold both attempts"
        wants_logprobs = self.data.get("top_logprobs") or "logprobs" in str(self.data.get("include"))
        return "logprobs cannot be joined" if wants_logprobs else None

    @property
    def reads_errors_in_stream(self) -> bool:
        return "codex" in (self.headers.get("originator", "") + self.headers.get("user-agent", "")).lower()

    @property
    def wants_summary(self) -> bool:
        last = as_dicts(self.codec.items(self.data)[-1:])
        return self.is_to_compact_path or any(item.get("type") == "compaction_trigger" for item in last)

    @property
    def is_to_compact_path(self) -> bool:
        return self.path.partition("?")[0].rstrip("/").endswith("/compact")

    @property
    def is_stored(self) -> bool:
        return self.data.get("store") is not False or bool(self.data.get("conversation"))

    def deletion_path(self, reply_id: str) -> str | None:
        return "/" + quote(reply_id, safe="")

    def item_ids(self) -> Iterator[str]:
        return (as_str(item["id"]) for item in as_dicts(self.data.get("input")) if "id" in item)

    def only_names(self, piece: Content) -> bool:
        return isinstance(piece, Unknown) and is_reference(piece.value)

    def unstored(self, piece: Content) -> Content:
        if isinstance(piece, TextContent):  # the form of an output message needs an id
            return TextContent(piece.text, extra=filled(phase=piece.extra.get("phase")))
        return piece.but(value=without(piece.value, "id")) if isinstance(piece, Unknown) else piece.but(item_id="")

    @property
    def repeatable(self) -> bool:
        return self._hosted_tools() == []

    @property
    def can_run_twice_at_once(self) -> bool:
        hosted = self._hosted_tools()
        return hosted is not None and all(kind.startswith(_ONLY_READ) for kind in hosted)

    def _hosted_tools(self) -> list[str] | None:
        """The types of those that the provider runs. None if stored state may bring more, or would be added to."""
        if self.data.get("conversation") or self.data.get("prompt"):
            return None
        return [as_str(tool.get("type")) for tool in as_dicts(self.data.get("tools")) if not runs_at_the_client(tool)]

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

    def signatures(self) -> Iterator[str]:
        for item in as_dicts(self.data.get("input")):
            if item.get("type") == "reasoning" or as_str(item.get("id")).startswith("rs_"):
                yield as_str(item.get("encrypted_content")) or as_str(item.get("id"))

    def spoken(self) -> Iterator[tuple[str, str]]:
        yield "system", text_of(self.data.get("instructions"))
        for item in as_dicts(self.codec.items(self.data)):
            yield as_str(item.get("role")), text_of(item.get("content"))

    def with_history(self, data: Json, history: History) -> Json:
        if OWN_MARK.encode() not in self.body or not any(map(_is_marked, as_dicts(data.get("input")))):
            return data
        items, thought = [], ""
        for item in data["input"]:
            if summary := summary_in(as_dict(item)):
                item = {"role": "user", "content": summary}
            elif _is_own(as_dict(item)):
                is_lifted = as_str(item.get("id")).startswith(LIFTED_ID) and not item.get("encrypted_content")
                lifted = history == "inline" and is_lifted
                thought = text_of(item.get("summary")) if lifted else ""
                continue
            if thought and as_dict(item).get("role") == "assistant":
                item = {"role": "assistant", "content": as_tagged(thought) + text_of(item.get("content"))}
            elif thought:
                items.append({"role": "assistant", "content": as_tagged(thought)})
            items.append(_with_its_own_id(item) if _is_marked(as_dict(item)) else item)
            thought = ""
        return data | {"input": items}


def _is_marked(item: Json) -> bool:
    return RENAMED in as_str(item.get("id")) or _is_own(item)


def _with_its_own_id(item: Json) -> Json:
    """The id that the provider gave it, if any. The writer changes one that is missing, or that the client has."""
    given = item["id"].partition(RENAMED)[0]
    rest = {key: value for key, value in item.items() if key != "id"}
    return rest | {"id": given} if item.get("type") == "reasoning" else rest


def _is_own(item: Json) -> bool:
    content = item.get("encrypted_content")
    return as_str(item.get("id")).startswith(LIFTED_ID) or content == ABANDONED_CONTENT or is_seal(content)


def summary_in(item: Json) -> str:
    """Returns what a model is told in place of a compaction item that the proxy made. For any other it is empty."""
    seal = seal_in(item.get("encrypted_content")) if item.get("type") == "compaction" else None
    return f"{_BEFORE_A_SUMMARY}\n\n{seal.summary}" if seal and seal.summary else ""
