"""A light client, so that the proxy and not the client is what a run waits for. It shares no code with the proxy."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from io import BytesIO
from time import perf_counter
from typing import Any

import aiohttp
from jiter import from_json

from rig.proxies import KEY, Door

_HEADERS = {"Authorization": f"Bearer {KEY}", "Content-Type": "application/json"}


@dataclass
class Heard:
    status: int = 0
    pieces: list[str] = field(default_factory=list)
    reasoning: str = ""
    arguments: str = ""
    finish: str | None = None
    #: What an SDK would raise.
    error: str | None = None
    #: Seconds from the request to the first text.
    first_token: float | None = None

    @property
    def text(self) -> str:
        return "".join(self.pieces)

    def take(self, data: dict[str, Any]) -> None:
        if data.get("error"):
            self.error = str(data["error"])
        for choice in data.get("choices", ()):
            delta = choice.get("delta") or choice.get("message") or {}
            if text := delta.get("content"):
                self.pieces.append(text)
            self.reasoning += delta.get("reasoning_content") or ""
            for call in delta.get("tool_calls") or ():
                self.arguments += call["function"].get("arguments") or ""
            self.finish = choice.get("finish_reason") or self.finish
        for candidate in data.get("candidates", ()):
            self.pieces += [part["text"] for part in candidate["content"]["parts"]]
            self.finish = candidate.get("finishReason")
        if "done" in data:
            self.pieces.append(data["message"]["content"])
            self.finish = data.get("done_reason")
        match data.get("type"):
            case "response.output_text.delta":
                self.pieces.append(data["delta"])
            case "content_block_delta":
                self.pieces.append(data["delta"]["text"])
            case "response.completed" | "message_stop":
                self.finish = "stop"

    def expect(self, text: str, reasoning: str = "", arguments: str = "") -> None:
        if self.error or not self.finish or (self.text, self.reasoning, self.arguments) != (text, reasoning, arguments):
            raise WrongReply(f"status {self.status}, finish {self.finish}, error {self.error}, {self.text[-60:]!r}")


class WrongReply(Exception):
    pass


class Client:
    """An async context manager."""

    def __init__(self, door: Door, patience: float = 120) -> None:
        self.door = door
        self.session = aiohttp.ClientSession(
            # Node closes a connection that is idle for 5 s, perhaps just as it is used again.
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=4),
            headers={**_HEADERS, **door.headers},
            timeout=aiohttp.ClientTimeout(total=patience),
        )

    async def __aenter__(self) -> "Client":
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.session.close()

    async def ask(
        self,
        body: bytes | AsyncIterator[bytes],
        path: str = "/chat/completions",
        after_read: Callable[[Heard], Awaitable[None]] | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> Heard:
        """Raises TimeoutError when patience runs out."""
        heard, began = Heard(), perf_counter()
        data = BytesIO(body) if isinstance(body, bytes) and len(body) > 1 << 20 else body  # aiohttp warns otherwise
        try:
            async with self.session.post(
                self.door.url + path, data=data, headers=headers, **self.door.options
            ) as reply:
                heard.status = reply.status
                if reply.status != 200:
                    heard.error = await reply.text() or "no body"
                elif reply.content_type not in ("text/event-stream", "application/x-ndjson"):
                    heard.take(from_json(await reply.read()))
                rest = bytearray()
                while chunk := await reply.content.readany():
                    rest += chunk
                    if b"\n" in chunk:
                        *lines, rest = rest.split(b"\n")
                        for line in lines:
                            if line.startswith((b"data: {", b"{")):
                                heard.take(from_json(bytes(line.removeprefix(b"data: "))))
                    if heard.pieces and heard.first_token is None:
                        heard.first_token = perf_counter() - began
                    if after_read:
                        await after_read(heard)
        except aiohttp.ClientError as error:
            heard.error = f"connection: {error!r}"
        return heard


async def together(count: int, work: Callable[[int], Awaitable[object]]) -> None:
    """Runs `work(0)` to `work(count - 1)` at once. The first exception ends them all."""
    tasks = [asyncio.ensure_future(work(number)) for number in range(count)]
    try:
        await asyncio.gather(*tasks)
    finally:
        for task in tasks:
            task.cancel()
