"""Both ends of a connection as bare sockets, for what an HTTP library would refuse to do or would hide."""

import asyncio
import json
import re
import socket
from contextlib import asynccontextmanager, contextmanager, suppress

import pytest

from support.sdk_calls import PATIENCE, QUESTION

# `http2: true` selects httpx's own transport, which also speaks HTTP/1.1.
EITHER_TRANSPORT = pytest.mark.parametrize("http2", [False, True], ids=["aiohttp", "httpx"])
STREAMED = QUESTION | {"stream": True}
CHAT_PATH = "/v1/chat/completions"
CHUNKED_200 = b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n"


def chunked(*pieces: bytes) -> bytes:
    return b"".join(b"%x\r\n%b\r\n" % (len(piece), piece) for piece in pieces)


def head(path=CHAT_PATH, method="POST", **headers) -> bytes:
    lines = [f"{name.replace('_', '-')}: {value}" for name, value in ({"host": "localhost"} | headers).items()]
    return "\r\n".join([f"{method} {path} HTTP/1.1", *lines, "", ""]).encode()


def posted(payload=STREAMED, path=CHAT_PATH, **headers) -> bytes:
    encoded = json.dumps(payload).encode()
    return head(path, content_length=len(encoded), **headers) + encoded


@asynccontextmanager
async def dialled(server, request: bytes):
    reader, writer = await asyncio.open_connection("127.0.0.1", server.port)
    try:
        async with asyncio.timeout(PATIENCE):
            writer.write(request)
            yield reader, writer
    finally:
        writer.transport.abort()


async def next_status(reader) -> int:
    return int((await reader.readuntil(b"\r\n\r\n")).split()[1])


async def read_request(reader) -> bytes:
    lines = await reader.readuntil(b"\r\n\r\n")
    length = re.search(rb"(?i)content-length: (\d+)", lines)
    return lines + await reader.readexactly(int(length[1]) if length else 0)


@asynccontextmanager
async def listening(talk, tls=None):
    """Gives the port of a server that runs `talk(reader, writer)` on each connection."""
    tasks = []

    async def run(reader, writer):
        try:
            with suppress(OSError, asyncio.IncompleteReadError):
                await talk(reader, writer)
        finally:
            writer.close()

    server = await asyncio.start_server(
        lambda *ends: tasks.append(asyncio.create_task(run(*ends))), "127.0.0.1", 0, ssl=tls
    )
    try:
        yield server.sockets[0].getsockname()[1]
    finally:
        server.close()
        for task in tasks:
            task.cancel()
        if tasks:
            await asyncio.wait(tasks)


def replying(reply: bytes):
    async def talk(reader, writer):
        await read_request(reader)
        writer.write(reply)
        await writer.drain()

    return talk


async def splice(reader, writer, port, first=b""):
    """Joins a connection to a server on loopback."""

    async def copy(source, sink):
        with suppress(OSError):
            while received := await source.read(1 << 16):
                sink.write(received)
        sink.close()

    far_reader, far_writer = await asyncio.open_connection("127.0.0.1", port)
    far_writer.write(first)
    try:
        await asyncio.gather(copy(reader, far_writer), copy(far_reader, writer))
    finally:
        far_writer.close()


@contextmanager
def refusing_port():
    """Bound, so that nobody else can take it, but not listening."""
    with socket.socket() as bound:
        bound.bind(("127.0.0.1", 0))
        yield bound.getsockname()[1]


def at(port, scheme="http", **settings):
    """The `upstreams` of a config."""
    return {"main": {"url": f"{scheme}://127.0.0.1:{port}/v1"} | settings}
