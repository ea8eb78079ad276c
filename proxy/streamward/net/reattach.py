"""Turns that outlive their connection, so that a client can come back to one and get each event once."""

import asyncio
import hashlib
import re
from collections import deque
from collections.abc import Awaitable, Callable

from aiohttp import web

from streamward.net.exchange import Exchange
from streamward.net.headers import KEY_HEADERS
from streamward.net.refusals import Refusal
from streamward.net.runner import OpenOutlet
from streamward.turn.commands import Head
from streamward.wire import sse

OUTLIVES = 30.0
# Over all turns. Beyond it, finished turns are forgotten early, oldest first.
_TURNS_WORTH = 64
_EVENTS_PER_WRITE = 512

#: Runs a turn, and returns what `SocketRunner.run` does.
Generate = Callable[[OpenOutlet], Awaitable[tuple[Head, bytes, bool]]]


class KeptTurn:
    """One turn and its latest events, which are numbered from 0."""

    def __init__(self, turn_id: str, limit: float, generate: Generate, forget: Callable[[], None]) -> None:
        self._id, self._limit, self._forget = turn_id, limit, forget
        self._events: deque[bytes] = deque()
        self._splitter = sse.EventSplitter()
        self._first = 0
        self.size = 0
        self._head: Head | None = None
        self._body = b""
        self.over = False
        #: For each reader, the number of the next event that it needs.
        self.readers: dict[object, int] = {}
        self._changed = asyncio.Event()
        self._expiry: asyncio.TimerHandle | None = None
        self._task = asyncio.create_task(self._generate(generate))

    def position_after(self, last_id: str | None) -> int:
        own = re.fullmatch(self._id + r"-([0-9]{1,15})", last_id or "")
        position = int(own[1]) + 1 if own else 0
        if (last_id and not own) or position > self._end:
            raise gone("Last-Event-ID is not an event of this turn.")
        if position < self._first:
            raise gone("The events that this client lacks are no longer kept (limits.retained_mb).")
        return position

    async def serve(self, exchange: Exchange, position: int, overrun: Callable[[Refusal], bytes]) -> web.StreamResponse:
        """Sends a client the events from `position` on. `overrun` makes the error for one that falls behind."""
        reader = object()
        self.readers[reader] = position
        if self._expiry:
            self._expiry.cancel()
        try:
            while self._head is None:
                await self._changed.wait()
            head = self._head
            if not head.is_stream:
                return await exchange.close(head, self._body)
            stream = await exchange.open(head)
            while position < self._end or not self.over:
                if position < self._first:
                    refusal = gone("This reader fell behind the events that are kept.")
                    return await exchange.close(head, overrun(refusal))
                if position == self._end:
                    await self._changed.wait()
                    continue
                events = self._from(position)
                await stream.write(b"".join(events))
                self.readers[reader] = position = position + len(events)
                if self.size > self._limit:
                    self._notify()
            return await exchange.close(head, b"")
        finally:
            del self.readers[reader]
            self._notify()
            if not self.readers:
                self._expiry = asyncio.get_running_loop().call_later(OUTLIVES, self.drop)

    def write_at_once(self, data: bytes) -> bool:
        """Keeps the events if they fit. Otherwise they must wait for `write` to make room."""
        if fits := self.size + len(data) <= self._limit:
            self._append(data)
        return fits

    async def write(self, data: bytes) -> None:
        self._append(data)
        await self._trim()

    def drop(self) -> None:
        if self._expiry:
            self._expiry.cancel()
        self._task.cancel()
        self._forget()

    @property
    def _end(self) -> int:
        return self._first + len(self._events)

    def _from(self, position: int) -> list[bytes]:
        numbers = range(position, min(position + _EVENTS_PER_WRITE, self._end))
        return [self._events[number - self._first] for number in numbers]

    def _notify(self) -> None:
        self._changed.set()
        self._changed = asyncio.Event()

    async def _generate(self, generate: Generate) -> None:
        head, rest, is_broken = await generate(self._open)
        self._head = Head(502, {}, head.own_headers) if is_broken else head
        if self._head.is_stream:
            self._append(rest)
        else:
            self._body, self.size = rest, len(rest)
        self.over = True
        self._notify()
        if self._head.status >= 300:  # nothing was generated, so the client's retry deserves a new turn
            self._forget()
        await self._trim()

    async def _open(self, head: Head) -> "KeptTurn":
        """Begins a stream. A JSON reply is kept until it is whole, as this client needs no white space to wait."""
        if head.is_stream:
            self._head = head
            self._notify()
        return self

    def _append(self, data: bytes) -> None:
        for event in self._splitter.feed(data):
            if sse.fields(event).data:  # after an id, a comment crashes the OpenAI SDK
                self._events.append(b"id: %b-%d\n%b" % (self._id.encode(), self._end, event.lstrip(b"\r\n")))
                self.size += len(self._events[-1])
        self._notify()

    async def _trim(self) -> None:
        """Drops the oldest events, at the pace of the fastest reader. A slower one may be a dead connection."""
        while self.size > self._limit and self._events:
            if self.readers and max(self.readers.values()) <= self._first:
                await self._changed.wait()
            else:
                self.size -= len(self._events.popleft())
                self._first += 1


class KeptTurns:
    def __init__(self) -> None:
        self._turns: dict[bytes, KeptTurn] = {}

    @staticmethod
    def key(request: web.BaseRequest, body: bytes) -> bytes:
        named = (
            request.headers.get(name, "")
            for name in ("x-streamward-turn", "x-streamward-token", "cookie", *KEY_HEADERS)
        )
        return hashlib.sha256(ascii([*named, request.host, request.path_qs]).encode() + body).digest()

    def find(self, key: bytes) -> KeptTurn | None:
        return self._turns.get(key)

    def start(self, key: bytes, turn_id: str, limit: float, generate: Generate) -> KeptTurn:
        def forget() -> None:
            if self._turns.get(key) is kept:
                del self._turns[key]

        kept = self._turns[key] = KeptTurn(turn_id, limit, generate, forget)
        if len(self._turns) % _TURNS_WORTH == 0:
            self._shed(limit * _TURNS_WORTH)
        return kept

    def _shed(self, budget: float) -> None:
        excess = sum(turn.size for turn in self._turns.values()) - budget
        for turn in list(self._turns.values()):
            if excess > 0 and turn.over and not turn.readers:
                excess -= turn.size
                turn.drop()


def gone(why: str) -> Refusal:
    return Refusal(
        409, "turn_not_resumable", f"{why} Send the request with a new X-Streamward-Turn and no Last-Event-ID."
    )
