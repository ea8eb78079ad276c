"""The kinds of output item, and of the parts that hold their text."""

from typing import NamedTuple

from streamward.wire.jsonio import Json, as_dict, as_str
from streamward.wire.parts import Channel, Reason

ITEM_ADDED, ITEM_DONE = "response.output_item.added", "response.output_item.done"
ENDINGS = ("response.completed", "response.incomplete")
TOOL_SEARCH = "tool_search"
INCOMPLETE = {Reason.LENGTH: "max_output_tokens", Reason.FILTERED: "content_filter"}


class PartKind(NamedTuple):
    type: str
    item: str
    #: Its deltas are `<stem>.delta`, and it is announced by `<frame>.added`.
    stem: str
    frame: str
    #: Where the item keeps such parts, and the key of their number in an event.
    home: str
    number: str
    text_key: str = "text"


ANSWER = PartKind("output_text", "message", "response.output_text", "response.content_part", "content", "content_index")
REFUSAL = PartKind(
    "refusal", "message", "response.refusal", "response.content_part", "content", "content_index", "refusal"
)
THOUGHT = PartKind(
    "reasoning_text", "reasoning", "response.reasoning_text", "response.content_part", "content", "content_index"
)
SUMMARY = PartKind(
    "summary_text",
    "reasoning",
    "response.reasoning_summary_text",
    "response.reasoning_summary_part",
    "summary",
    "summary_index",
)

PART_KINDS = {kind.type: kind for kind in (ANSWER, REFUSAL, THOUGHT, SUMMARY)}
# A summary stands for reasoning that the provider keeps or encrypts.
CHANNELS = {ANSWER: Channel.ANSWER, THOUGHT: Channel.REASONING, SUMMARY: Channel.SIGNED}

#: For calls whose arguments stream as text: the stem of their events, and the key of that text.
STREAMED_CALLS = {
    "function_call": ("response.function_call_arguments", "arguments"),
    "custom_tool_call": ("response.custom_tool_call_input", "input"),
}
_CLIENT_CALLS = (*STREAMED_CALLS, "local_shell_call", "apply_patch_call", "computer_call", "mcp_approval_request")


def is_for_the_client(item: Json) -> bool:
    """Whether the item is a call that the client, not the provider, would run."""
    if item.get("type") == "shell_call":
        return not as_str(as_dict(item.get("environment")).get("type")).startswith("container")
    return item.get("type") in _CLIENT_CALLS or item.get("execution") == "client"


def runs_at_the_client(tool: Json) -> bool:
    """Whether the client, and not the provider, would run this tool of a request."""
    kind = as_str(tool.get("type"))
    return (
        kind in ("function", "custom", "namespace")
        or kind.startswith("computer")
        or is_for_the_client(tool | {"type": f"{kind}_call"})
    )


def empty_part(kind: PartKind) -> Json:
    return {"type": kind.type, kind.text_key: ""} | ({"annotations": [], "logprobs": []} if kind is ANSWER else {})


def part_start(kind: PartKind, where: Json) -> Json:
    return {"type": f"{kind.frame}.added", **where, "part": empty_part(kind)}


def part_delta(kind: PartKind, where: Json, text: str) -> Json:
    return {"type": f"{kind.stem}.delta", **where, "delta": text} | ({"logprobs": []} if kind is ANSWER else {})


def part_end(kind: PartKind, where: Json, part: Json) -> list[Json]:
    done = {"type": f"{kind.stem}.done", **where, kind.text_key: part.get(kind.text_key, "")}
    return [done | ({"logprobs": []} if kind is ANSWER else {}), {"type": f"{kind.frame}.done", **where, "part": part}]
