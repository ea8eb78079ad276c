"""Shows a relayed reply to a turn that only observes, and throws away what the turn would have written."""

import zlib
from time import monotonic

import httpx

from streamward.net.addressing import client_headers
from streamward.turn.turn import Turn
from streamward.wire.failure import Failure

_GZIP_OR_ZLIB = 32 + zlib.MAX_WBITS
_MOST_DECODED = 1 << 20


class Bystander:
    def __init__(self, turn: Turn | None) -> None:
        self._turn = turn
        self._decoder: zlib._Decompress | None = None

    def sent(self) -> None:
        if self._turn:
            self._turn.sent(monotonic())

    def answered(self, response: httpx.Response) -> None:
        if turn := self._awake():
            if response.headers.get("content-encoding") in ("gzip", "deflate"):  # though it was not asked for
                self._decoder = zlib.decompressobj(_GZIP_OR_ZLIB)
            turn.answered(response.status_code, client_headers(response.headers.raw, same_bytes=False), monotonic())

    def received(self, chunk: bytes) -> None:
        while chunk and (turn := self._awake()):
            try:
                decoder = self._decoder
                turn.received(decoder.decompress(chunk, _MOST_DECODED) if decoder else chunk, monotonic())
                chunk = decoder.unconsumed_tail if decoder else b""
            except Exception as error:
                turn.crash(error, monotonic())

    def waited_for_the_client(self) -> None:
        if self._turn:
            self._turn.excuse(monotonic())

    def closed(self, cause: Failure | None) -> None:
        if turn := self._awake():
            turn.closed(cause, monotonic())

    def left(self) -> None:
        """A client that gave up on a silent provider is one that a watchdog would have helped."""
        if turn := self._awake():
            turn.abandon(monotonic())

    def _awake(self) -> Turn | None:
        turn = self._turn
        if turn is None or turn.call is None:
            return None
        turn.tick(monotonic())
        turn.client.outbox.clear()
        return turn if turn.call else None
