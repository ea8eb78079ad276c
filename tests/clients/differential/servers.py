"""The servers that an agent's commands talk to. 127.0.0.2 stands for a remote host, as no NO_PROXY exempts it."""

import asyncio
import socket
import ssl
from collections import Counter
from contextlib import AsyncExitStack, suppress
from pathlib import Path

import trustme
from aiohttp import web

from support.simulation import chat

_PACKAGE = {
    "name": "tiny",
    "dist-tags": {"latest": "1.0.0"},
    "versions": {"1.0.0": {"name": "tiny", "version": "1.0.0"}},
}
_OWN_STREAM = 'data: {"type": "message.created", "id": 1}\n\ndata: {"type": "message_delta", "text": "Hi"}\n\n'
_PAGES = {
    "/page": ("page", "text/plain"),
    "/repo.git/info/refs": (f"{'1' * 40}\trefs/heads/main\n", "text/plain"),
    "/repo.git/HEAD": ("ref: refs/heads/main\n", "text/plain"),
    "/simple/tiny/": ('<!DOCTYPE html><a href="/tiny-1.0-py3-none-any.whl">tiny-1.0-py3-none-any.whl</a>', "text/html"),
    "/api/threads/1/messages": (_OWN_STREAM, "text/event-stream"),
}
_REFUSALS = {b"127.0.0.3": b"403 Forbidden", b"127.0.0.4": b"407 Proxy Authentication Required"}


class Servers:
    """One application on several addresses, and a corporate proxy. `variables` name them."""

    def __init__(self):
        self.requests, self.thing = Counter(), ""
        self._answered = asyncio.Queue()
        self._turns = 0

    async def start(self, stack: AsyncExitStack, folder: Path):
        """Listens. The user trusts one CA by default, and a private one only where a command names it."""
        authorities = {"ROOTS": trustme.CA(), "CA": trustme.CA()}
        for name, authority in authorities.items():
            authority.cert_pem.write_to_path(folder / name)
        runner = web.ServerRunner(web.Server(self._handle, access_log=None), shutdown_timeout=0.1)
        await runner.setup()
        stack.push_async_callback(runner.cleanup)

        async def site(host, issuer=None):
            if tls := issuer and ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER):
                authorities[issuer].issue_cert(host).configure_cert(tls)
            await web.SockSite(runner, sock := _bound(host), ssl_context=tls).start()
            return f"{'https' if tls else 'http'}://{f'[{host}]' if ':' in host else host}:{sock.getsockname()[1]}"

        corporate = await asyncio.start_server(self._as_proxy, "127.0.0.1", 0)
        stack.callback(corporate.close)
        self.proxy_url = f"http://me:secret@127.0.0.1:{corporate.sockets[0].getsockname()[1]}"
        self.local_provider = await site("127.0.0.1")
        self.variables = {
            "LOCAL": await site("127.0.0.1"),
            "LOCAL_TLS": await site("localhost", "CA"),
            "LOCAL_IPV6": await site("::1"),
            "REMOTE": await site("127.0.0.2", "CA"),
            "REMOTE_PLAIN": await site("127.0.0.2"),
            "PUBLIC": await site("127.0.0.2", "ROOTS"),
            "PROVIDER_HOST": await site("127.0.0.2", "ROOTS"),
            "DOWN": str(stack.enter_context(_bound("127.0.0.1")).getsockname()[1]),
            **{name: str(folder / name) for name in authorities},
        }

    def reset(self):
        """Forgets the requests so far. The next turn is overloaded once, so only a guarded one succeeds."""
        self.requests, self.thing, self._turns = Counter(), "", 0

    async def _handle(self, request):
        path = request.path
        if path == "/next":
            self.thing = request.headers["Thing"]
            return web.Response()
        self.requests[self.thing] += 1
        if path == "/v1/chat/completions":
            self._turns += 1
            return web.json_response(chat.completion("Hi")) if self._turns > 1 else web.Response(status=529)
        if path == "/socket":
            await (connection := web.WebSocketResponse()).prepare(request)
            async for message in connection:
                await connection.send_str(f"echo {message.data}")
            return connection
        if path == "/events" and request.method == "POST":
            self._answered.put_nowait(None)
            return web.Response()
        if path in ("/events", "/large"):
            return await self._stream(request)
        if path == "/npm/tiny":
            return web.json_response(_PACKAGE)
        size = len(await request.content.read())
        text, kind = _PAGES.get(path, (str(size), "text/plain"))
        return web.Response(text=text, content_type=kind)

    async def _stream(self, request):
        await (response := web.StreamResponse(headers={"Content-Type": "text/event-stream"})).prepare(request)
        for number in range(3 if request.path == "/events" else 0):
            await response.write(b"data: %d\n\n" % number)
            await self._answered.get()
        for piece in [bytes(1 << 20)] * (1024 if request.path == "/large" else 0):
            await response.write(piece)
        return response

    async def _as_proxy(self, reader, writer):
        """Lets a client with the password reach 127.0.0.2, and refuses all else."""
        with suppress(OSError, EOFError):
            head = await reader.readuntil(b"\r\n\r\n")
            self.requests[self.thing] += 1
            method, target, _ = head.split(b" ", 2)
            host, _, port = target.removeprefix(b"http://").partition(b"/")[0].partition(b":")
            if host != b"127.0.0.2" or b"Basic bWU6c2VjcmV0" not in head:
                status = _REFUSALS.get(host, b"502 Bad Gateway")
                writer.write(b"HTTP/1.1 %b\r\nContent-Length: 6\r\nConnection: close\r\n\r\npolicy" % status)
            else:
                far_reader, far_writer = await asyncio.open_connection(host.decode(), int(port))
                writer.write(b"HTTP/1.1 200 OK\r\n\r\n") if method == b"CONNECT" else far_writer.write(head)
                await asyncio.gather(_carry(reader, far_writer), _carry(far_reader, writer))
        writer.close()


async def _carry(reader, writer):
    with suppress(OSError):
        while data := await reader.read(65536):
            writer.write(data)
    writer.close()


def _bound(host):
    sock = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET)
    sock.bind((host, 0))
    return sock
