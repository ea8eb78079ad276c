"""Runs one turn over sockets: a task for each upstream request, and one timer. Nothing is scheduled per event."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from time import monotonic
from typing import Protocol

import zstandard
from msgspec.structs import replace

from streamward.config.plan import Target
from streamward.net import held_keys, resumed_ids
from streamward.net.exchange import Exchange
from streamward.net.upstream import Reply, UpstreamError
from streamward.turn import events
from streamward.turn.commands import Close, Head, Open, Supersede
from streamward.turn.runner import Machine, Runner
from streamward.wire.failure import ErrorClass, Failure, Origin

_LATE_TIMER = 0.1
_TIME_TO_READ = 0.05
#: A stream's ending that is longer than two such pieces is written piece by piece.
_PIECE = 1 << 15
_LONGEST_DELETION = 10.0
_deletions: set[asyncio.Task[None]] = set()


class Outlet(Protocol):
    """Takes the body of the client's reply."""

    def write_at_once(self, data: bytes) -> bool:
        """Writes with no await. Returns False, with nothing written, if the client is not keeping up or has left."""

    async def write(self, data: bytes) -> None: ...


#: Begins the client's reply.
OpenOutlet = Callable[[Head], Awaitable[Outlet]]


class SocketRunner(Runner):
    """Handles each event in the callback that brings it. `run` does only the writes that need an await."""

    _outlet: Outlet | None = None
    _timer: asyncio.TimerHandle | None = None

    def __init__(self, machine: Machine, exchange: Exchange, open_outlet: OpenOutlet) -> None:
        super().__init__(machine)
        self._exchange, self._open_outlet = exchange, open_outlet
        self._loop = asyncio.get_running_loop()
        self._fetches: dict[int, asyncio.Task[None]] = {}
        self._replies: dict[int, Reply] = {}
        #: What the client has not taken yet. While there is any, no more is read from the upstream.
        self._unwritten: list[bytes] = []
        #: The pieces of a long ending that the client has not taken yet, compressed.
        self._packed: list[bytes] = []
        #: Done when `run` has something to do.
        self._work: asyncio.Future[None] = self._loop.create_future()
        #: Those who wait until the client has taken what is unwritten.
        self._waiting: list[asyncio.Future[None]] = []

    async def run(self) -> tuple[Head, bytes, bool]:
        """Returns the head, what is left to write of the body, and whether the connection must then be broken."""
        try:
            self.tell(events.Started(monotonic()))
            await self._work
            while self.finish is None:
                self._work = self._loop.create_future()
                if self._unwritten:
                    await self._flush()
                await self._work
        except BaseException:
            self.tell(events.ClientLeft(monotonic()))
            raise
        finally:
            if self._timer:
                self._timer.cancel()
        assert self.head
        for piece in self._packed:
            self._outlet = self._outlet or await self._open_outlet(self.head)
            earlier, self._unwritten = self._unwritten, []
            await self._outlet.write(b"".join([*earlier, zstandard.decompress(piece)]))
        return self.head, b"".join([*self._unwritten, self.finish.data]), self.finish.broken

    def stop(self) -> None:
        """Ends the turn with an error, because the proxy is shutting down."""
        failure = Failure("streamward is shutting down.", ErrorClass.OVERLOADED, origin=Origin.PROXY)
        self.tell(events.Aborted(monotonic(), failure))

    def open(self, command: Open) -> None:
        self._fetches[command.attempt] = self._loop.create_task(self._fetch(command))

    def close(self, command: Close) -> None:
        fetch = self._fetches.pop(command.attempt)
        if reply := self._replies.pop(command.attempt, None):
            reply.close(command.spent)
        if reply is None or self._waiting:
            fetch.cancel()

    def supersede(self, command: Supersede) -> None:
        resumed_ids.save(command.resumed_replies)
        if command.subpath:
            _deletions.add(task := self._loop.create_task(self._delete(command.target, command.subpath)))
            task.add_done_callback(_deletions.discard)

    def send(self, data: bytes) -> None:
        if self._outlet is None or self._unwritten or not self._outlet.write_at_once(data):
            self._unwritten.append(data)
            self._wake_run()

    def wake(self, at: float) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer = self._loop.call_later(max(at - monotonic(), 0.001), self._on_timer, at)

    def finished(self) -> None:
        assert self.finish
        if len(self.finish.data) > 2 * _PIECE and self.head and self.head.is_stream:
            self.finish = replace(self.finish, data=self._start_long_ending(self.finish.data))
        self._wake_run()

    def _start_long_ending(self, data: bytes) -> bytes:
        """Write what the client takes at once, compress the rest, and return the last piece.

        The events of a held call are some fifty times its size, and many turns may end before `run` resumes for one.
        """
        *pieces, last = (data[start : start + _PIECE] for start in range(0, len(data), _PIECE))
        for piece in pieces:
            if self._packed or self._unwritten or not (self._outlet and self._outlet.write_at_once(piece)):
                self._packed.append(
                    bytes(memoryview(zstandard.compress(piece, 1)))
                )  # the copy frees a full-size buffer
        return last

    def _wake_run(self) -> None:
        if not self._work.done():
            self._work.set_result(None)

    async def _fetch(self, order: Open) -> None:
        attempt, replies, unwritten, tell = order.attempt, self._replies, self._unwritten, self.tell

        def take(chunk: bytes) -> bool:
            tell(events.Received(monotonic(), attempt, chunk))
            return attempt in replies and not unwritten

        try:
            reply = replies[attempt] = held_keys.masked(await self._exchange.send(order), order.target.endpoint)
            tell(events.Answered(monotonic(), attempt, reply.status, reply.headers))
            while attempt in replies and not await reply.feed_to(take):
                if attempt in replies and unwritten:
                    self._waiting.append(taken := self._loop.create_future())
                    await taken
        except UpstreamError as error:
            tell(events.Ended(monotonic(), attempt, error.failure))
        except Exception as error:
            tell(events.Aborted(monotonic(), Failure.of_the_proxy(error), error))
        else:
            if attempt in replies:
                tell(events.Ended(monotonic(), attempt))

    async def _delete(self, target: Target, subpath: str) -> None:
        """Deletes an unfinished stored reply, so that a replica which has not heard of the resume fails clearly."""
        with suppress(UpstreamError, TimeoutError):
            async with asyncio.timeout(_LONGEST_DELETION):
                (await self._exchange.delete(target, subpath)).close(spent=True)

    async def _flush(self) -> None:
        assert self.head
        self.tell(events.ClientBlocked(monotonic()))
        self._outlet = self._outlet or await self._open_outlet(self.head)
        while count := len(self._unwritten):
            await self._outlet.write(b"".join(self._unwritten))
            del self._unwritten[:count]
        self.tell(events.ClientDrained(monotonic()))
        while self._waiting:
            if not (taken := self._waiting.pop()).done():
                taken.set_result(None)

    def _on_timer(self, due: float | None) -> None:
        now = monotonic()
        if due is not None and now - due > _LATE_TIMER:
            # The process was stopped or busy. What came meanwhile must be read before the provider is called silent.
            self._timer = self._loop.call_later(_TIME_TO_READ, self._on_timer, None)
        else:
            self.tell(events.Woken(now))
