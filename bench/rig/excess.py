"""Requests and replies that go past a limit. Each is finite, and larger than the memory that the proxy is left."""

import asyncio
import gzip
from collections.abc import AsyncIterator, Awaitable, Callable
from itertools import chain, repeat

import zstandard

from rig.client import Client, Heard
from rig.jobs import chat_request, prompt_for
from rig.texts import CHAT, noise
from streamward.demo.script import HANG, Reply, stream

MEGABYTES = 1000
OPEN_TURNS = 200

_BLANK = b" " * 1_000_000


async def _upload() -> AsyncIterator[bytes]:
    for _ in range(MEGABYTES):
        yield _BLANK


def _endless(client: Client, head: bytes, piece: bytes, streamed: bool = True) -> Awaitable[Heard]:
    script = prompt_for(lambda _: Reply(chain([head], repeat(piece, MEGABYTES * len(_BLANK) // len(piece)))))
    return client.ask(chat_request(script, stream=streamed))


def _endless_call(client: Client) -> Awaitable[Heard]:
    head, opening, *pieces = CHAT.call("write_file", '{"content": "' + noise(4_000_000), size=64_000)
    return _endless(client, CHAT.opening() + head + opening, b"".join(pieces))


async def _one_turn_too_many(client: Client) -> Heard:
    request = chat_request(prompt_for(stream(CHAT.opening(), CHAT.text("Hello"), HANG)))
    asking = [asyncio.create_task(client.ask(request)) for _ in range(OPEN_TURNS + 1)]
    try:
        return await next(asyncio.as_completed(asking))
    finally:
        for task in asking:
            task.cancel()


def _compressed(encoding: str, compress: Callable[[bytes], bytes]) -> Callable[[Client], Awaitable[Heard]]:
    return lambda client: client.ask(compress(_BLANK) * MEGABYTES, headers={"Content-Encoding": encoding})


_DECLARED = {"Content-Length": str(MEGABYTES * len(_BLANK))}
_TEXT = b'{"choices":[{"index":0,"delta":{"content":"'

#: With the setting that the refusal must name.
EXCESSES: dict[str, tuple[str, Callable[[Client], Awaitable[Heard]]]] = {
    "a 1 GB request, with its length": ("request_mb", lambda client: client.ask(_upload(), headers=_DECLARED)),
    "a 1 GB request, chunked": ("request_mb", lambda client: client.ask(_upload())),
    "a 1 GB request, in gzip": ("request_mb", _compressed("gzip", gzip.compress)),
    "a 1 GB request, in zstd": ("request_mb", _compressed("zstd", zstandard.compress)),
    "a 1 GB event": ("event_mb", lambda client: _endless(client, b"data: " + _TEXT, noise(1_000_000).encode())),
    "a 1 GB reply, not streamed": ("held_mb", lambda client: _endless(client, _TEXT, _BLANK, streamed=False)),
    "a 1 GB tool call": ("held_mb", _endless_call),
    "one turn too many": ("open_turns", _one_turn_too_many),
}
