"""Finds where each of a proxy client's requests begins and ends, so that its bytes can be passed on as they came.

An HTTP library would rewrite headers, refuse requests that the server may take, and cost more than the request itself.
"""

import re
from asyncio import StreamReader
from collections.abc import AsyncIterator
from dataclasses import dataclass
from functools import lru_cache
from urllib.parse import SplitResult

#: Stands for a name that could make a URL mean another host than the one that was matched.
NO_HOST = "malformed.invalid"
_HOST = re.compile(r"[a-z0-9._-]+|[0-9a-f:]+")
_REQUEST_LINE = re.compile(rb"([A-Z-]+) (?:(?i:(https?))://([^/? ]*))?(\S*) (HTTP/1\.[01])\r\n")
_FOR_THE_PROXY = re.compile(rb"^proxy-(?:authorization|connection):.*\n", re.IGNORECASE | re.MULTILINE)
_NEEDED = re.compile(
    rb"^(content-length|transfer-encoding|upgrade|proxy-authorization):(.*)", re.IGNORECASE | re.MULTILINE
)
_PIECE = 1 << 20


@dataclass(slots=True)
class RequestHead:
    """A request's first line and headers."""

    method: str
    #: The scheme and host in the first line. None if it has only a path.
    url: SplitResult | None
    #: The path and query, or the `host:port` of a CONNECT.
    target: bytes
    version: bytes
    #: The headers as they came, with the blank line, but without those that are meant for a proxy.
    header_bytes: bytes
    #: The few headers that the proxy reads, by their names in lower case.
    headers: dict[bytes, bytes]

    @property
    def path(self) -> str:
        return self.target.partition(b"?")[0].decode("latin-1")

    @property
    def length(self) -> int:
        """The size of the body, or 0 if it is chunked."""
        return int(self.headers.get(b"content-length", 0))

    def written(self, prefix: str = "", more_headers: bytes = b"") -> bytes:
        """Returns the head for the next hop. Another proxy needs the scheme and host as a `prefix` to the path."""
        line = b"%b %b%b %b\r\n" % (self.method.encode(), prefix.encode(), self.target, self.version)
        return line + more_headers + self.header_bytes


async def read_head(reader: StreamReader) -> RequestHead:
    """Reads the next request's head. Raises ValueError if it is not HTTP/1."""
    data = (await reader.readuntil(b"\r\n\r\n")).lstrip(b"\r\n")
    if not (line := _REQUEST_LINE.match(data)):
        raise ValueError("not an HTTP/1 request")
    method, scheme, authority, target, version = line.groups()
    url = url_at(scheme.decode().lower(), authority.decode("latin-1")) if scheme else None
    if url and not target.startswith(b"/"):
        target = b"/" + target
    header_bytes = data[line.end() :]
    headers = {name.lower(): value.strip() for name, value in _NEEDED.findall(header_bytes)}
    return RequestHead(method.decode(), url, target, version, _FOR_THE_PROXY.sub(b"", header_bytes), headers)


def opens_request(data: bytes) -> bool:
    """Whether the first bytes in a tunnel are plain HTTP."""
    return bool(re.match(rb"(GET|POST|PUT|PATCH|DELETE|HEAD|OPTIONS) /", data))


async def body_of(head: RequestHead, reader: StreamReader) -> AsyncIterator[bytes]:
    """Yields a request's body as it arrives, with any chunk framing left in."""
    if b"chunked" not in head.headers.get(b"transfer-encoding", b"").lower():
        async for piece in _next_bytes(reader, head.length):
            yield piece
        return
    while size := int((line := await reader.readuntil()).partition(b";")[0], 16):
        yield line
        async for piece in _next_bytes(reader, size + 2):
            yield piece
    while line.strip():  # the last chunk, and any trailers
        yield line
        line = await reader.readuntil()
    yield line


async def _next_bytes(reader: StreamReader, count: int) -> AsyncIterator[bytes]:
    while count > 0:
        if not (piece := await reader.read(min(count, _PIECE))):
            raise EOFError
        count -= len(piece)
        yield piece


@lru_cache(maxsize=256)
def url_at(scheme: str, authority: str) -> SplitResult:
    """Returns the URL of a `host` or `host:port`. httpx leaves the brackets off an IPv6 address."""
    default = 443 if scheme == "https" else 80
    found = re.fullmatch(r"(?:.*@)?\[?(.*?)]?(?:(?<!:):(\d{1,5}))?", authority[-300:].lower(), re.DOTALL)
    assert found
    host, port = found[1], int(found[2] or default)
    if not _HOST.fullmatch(host) or port > 65535:
        host, port = NO_HOST, default
    host = f"[{host}]" if ":" in host else host
    return SplitResult(scheme, host if port == default else f"{host}:{port}", "", "", "")
