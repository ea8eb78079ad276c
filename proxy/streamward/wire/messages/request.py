"""What the core needs to know of a Messages request."""

from collections.abc import Iterator

from streamward.wire.common_request import CommonRequest
from streamward.wire.jsonio import Json, as_dict, as_dicts, as_int, as_str
from streamward.wire.messages.codec import MessagesCodec
from streamward.wire.request import History, as_tagged, text_of
from streamward.wire.seal import OWN_MARK, is_seal

LIFTED_SIGNATURE = f"{OWN_MARK}:tags"
ABANDONED_SIGNATURE = f"{OWN_MARK}:abandoned"
_SERVER_TOOLS = ("web_search", "web_fetch", "code_execution", "mcp_toolset", "advisor")


class MessagesRequest(CommonRequest):
    codec = MessagesCodec()

    def __init__(self, body: bytes, data: Json, path: str = "") -> None:
        super().__init__(body, data, path)
        self.max_tokens = as_int(data.get("max_tokens"))

    @property
    def is_stored(self) -> bool:
        return bool(self.data.get("thread"))

    @property
    def repeatable(self) -> bool:
        tools = as_dicts(self.data.get("tools"))
        return not (self.data.get("mcp_servers") or any(as_str(t.get("type")).startswith(_SERVER_TOOLS) for t in tools))

    def takes_prefill(self, with_fields: bool) -> bool:
        return not with_fields and as_dict(self.data.get("thinking")).get("type", "disabled") == "disabled"

    def references(self) -> Iterator[str]:
        container = self.data.get("container")
        yield as_str(as_dict(self.data.get("thread")).get("previous_message_id"))
        yield as_str(container) or as_str(as_dict(container).get("id"))
        for message in reversed(as_dicts(self.data["messages"])):
            for block in as_dicts(message.get("content")):
                if not _is_own(block):
                    yield signature_of(block) or as_str(as_dict(block.get("source")).get("file_id"))

    def signatures(self) -> Iterator[str]:
        for message in as_dicts(self.data["messages"]):
            yield from map(signature_of, as_dicts(message.get("content")))

    def spoken(self) -> Iterator[tuple[str, str]]:
        yield "system", text_of(self.data.get("system"))
        for message in as_dicts(self.data["messages"]):
            yield as_str(message.get("role")), text_of(message.get("content"))

    def with_history(self, data: Json, history: History) -> Json:
        if f"{OWN_MARK}:".encode() not in self.body:
            return data
        messages, changed = [], False
        for message in data["messages"]:
            blocks = as_dicts(as_dict(message).get("content"))
            if not any(map(_is_own, blocks)):
                messages.append(message)
                continue
            changed = True
            if kept := _without_own(blocks, inline=history == "inline"):
                messages.append(message | {"content": kept})
        return data | {"messages": messages} if changed else data


def signature_of(block: Json) -> str:
    return as_str(block.get("data") if block.get("type") == "redacted_thinking" else block.get("signature"))


def _is_own(block: Json) -> bool:
    return (signature := block.get("signature")) in (LIFTED_SIGNATURE, ABANDONED_SIGNATURE) or is_seal(signature)


def _without_own(blocks: list[Json], inline: bool) -> list[Json]:
    kept = []
    for block in blocks:
        if not _is_own(block):
            kept.append(block)
        elif inline and block["signature"] == LIFTED_SIGNATURE:
            kept.append({"type": "text", "text": as_tagged(as_str(block.get("thinking")))})
    return kept
