"""A plain Chat Completions client that mends nothing, and keeps what it was given."""

import asyncio
from dataclasses import dataclass, field

import aiohttp

from streamward.wire import sse
from streamward.wire.jsonio import Json, is_json, loads


@dataclass
class Seen:
    """One reply, as far as it has come."""

    wire: bytes = field(default=b"", repr=False)
    text: str = ""
    reasoning: str = ""
    tool: str = ""
    arguments: str = ""
    finish: str = ""
    #: What an SDK would have raised.
    error: str = ""
    #: The reply made no progress, and the client stopped waiting.
    hung: bool = False
    over: bool = False
    #: The proxy's `streamward` object.
    mark: Json = field(default_factory=dict)

    @property
    def has_broken_call(self) -> bool:
        return bool(self.tool) and not is_json(self.arguments)


async def ask(session: aiohttp.ClientSession, base_url: str, request: Json, seen: Seen, patience: float) -> None:
    """Fills in `seen` as the reply arrives."""
    try:
        async with asyncio.timeout(patience), session.post(f"{base_url}/chat/completions", json=request) as response:
            if response.content_type == "application/json":
                _take(await response.read(), seen, f"HTTP {response.status}: ")
                return
            splitter = sse.EventSplitter()
            async for chunk in response.content.iter_any():
                seen.wire += chunk
                for event in splitter.feed(chunk):
                    if (data := sse.fields(event).data) not in (b"", b"[DONE]"):
                        _take(data, seen, "")
                    if seen.error:
                        return
    except TimeoutError:
        seen.hung = True
    except aiohttp.ClientError:
        seen.error = "The connection broke."
    finally:
        seen.over = True


def _take(data: bytes, seen: Seen, status: str) -> None:
    try:
        event = loads(data)
    except ValueError:
        seen.error = "An event is not valid JSON."
        return
    seen.mark = event.get("streamward", seen.mark)
    if "error" in event:
        seen.error = status + event["error"]["message"]
    for choice in event.get("choices", []):
        delta = choice.get("delta") or choice.get("message") or {}
        seen.text += delta.get("content") or ""
        seen.reasoning += delta.get("reasoning_content") or ""
        seen.finish = choice.get("finish_reason") or seen.finish
        for call in delta.get("tool_calls", []):
            seen.tool += call["function"].get("name", "")
            seen.arguments += call["function"].get("arguments", "")
