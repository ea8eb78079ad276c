"""Reads the body of a request that may be guarded, within its limit."""

import asyncio
import gzip
import json
import zlib
from collections.abc import Callable, Mapping
from io import BytesIO

import zstandard
from aiohttp import StreamReader, web

from streamward.net.aiohttp_compat import ask_for_body
from streamward.net.refusals import Refusal
from streamward.wire.decoder import MEGABYTE
from streamward.wire.dialect import Dialect
from streamward.wire.jsonio import loads
from streamward.wire.request import Request

LONGEST_PAUSE = 60.0

# Each takes the bytes, and the most that it may return.
_DECODERS: dict[str, Callable[[bytes, int], bytes]] = {
    "gzip": lambda data, most: gzip.GzipFile(fileobj=BytesIO(data)).read(most),
    "deflate": lambda data, most: zlib.decompressobj().decompress(data, most),
    "zstd": lambda data, most: zstandard.ZstdDecompressor().stream_reader(data, read_across_frames=True).read(most),
}


def encoding_of(request: web.BaseRequest) -> str | None:
    """Returns the body's content encoding, or None if the proxy cannot read the body."""
    if request.headers.get("Content-Type", "").startswith("multipart/"):
        return None
    return _encoding(request.headers) if is_readable(request.headers) else None


def is_readable(headers: Mapping[str, str]) -> bool:
    """Whether the proxy can decode the body that comes with these headers."""
    return _encoding(headers) in ("identity", *_DECODERS)


def _encoding(headers: Mapping[str, str]) -> str:
    return headers.get("Content-Encoding", "identity").strip().lower()


async def read_body(request: web.BaseRequest, megabytes: float) -> bytes:
    content, limit = request.content, megabytes * MEGABYTE
    if content.is_eof() and content.total_bytes <= limit:
        return content.read_nowait()
    if (request.content_length or 0) > limit:
        raise _too_large(megabytes)
    await ask_for_body(request)
    pieces, size = [], 0
    while not content.at_eof():
        pieces.append(content.read_nowait() or await _next_piece(content))
        size += len(pieces[-1])
        if size > limit:
            raise _too_large(megabytes)
    return b"".join(pieces)


async def _next_piece(content: StreamReader) -> bytes:
    """Reads more of a body, with a deadline, since aiohttp also waits for ever after broken chunk framing."""
    try:
        async with asyncio.timeout(LONGEST_PAUSE):
            return await content.readany()
    except TimeoutError:
        message = f"The request body stopped for {LONGEST_PAUSE:g} s."
        raise Refusal(408, "request_timeout", message, retryable=True) from None


def decoded(sent: bytes, encoding: str, megabytes: float) -> bytes:
    limit = int(megabytes * MEGABYTE)
    try:
        body = _DECODERS[encoding](sent, limit + 1)
    except (OSError, EOFError, zlib.error, zstandard.ZstdError):
        raise Refusal(400, "invalid_encoding", f"The request body is not valid {encoding}.") from None
    if len(body) > limit:
        raise _too_large(megabytes)
    return body


def error_text(body: bytes, headers: Mapping[str, str]) -> bytes:
    """Returns the body of an upstream's error, decoded. It is empty if the proxy cannot decode it."""
    encoding = _encoding(headers)
    try:
        return body if encoding == "identity" else decoded(body, encoding, 1)
    except (Refusal, KeyError):
        return b""


def parsed(body: bytes, dialect: Dialect, path: str) -> Request | None:
    """Reads the body as a request of the dialect. None if the request is not one to guard."""
    try:
        data = loads(body)
    except json.JSONDecodeError as error:
        if "control character" in error.msg:
            return None  # some servers take these
        raise Refusal(400, "invalid_json", f"The request body is not valid JSON: {error}.") from None
    except ValueError:
        return None  # not UTF-8, or nested very deeply: the provider may still take it
    if not isinstance(data, dict):
        raise Refusal(400, "invalid_json", "The request body must be a JSON object.")
    return dialect.request(body, data, path)


def _too_large(megabytes: float) -> Refusal:
    message = f"The request is over {megabytes:g} MB, the limit set by limits.request_mb."
    return Refusal(413, "request_too_large", message)
