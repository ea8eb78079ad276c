"""Makes a turn of each request that is guarded or observed, and runs it."""

import time
from functools import partial
from time import monotonic

from aiohttp import web

from streamward.net import held_keys, resumed_ids
from streamward.net.exchange import Exchange
from streamward.net.headers import signed_names
from streamward.net.reattach import KeptTurns, gone
from streamward.net.refusals import Refusal
from streamward.net.runner import OpenOutlet, SocketRunner
from streamward.observe.observer import Observer
from streamward.turn.commands import Head
from streamward.turn.memory import Memory
from streamward.turn.runner import machine_for
from streamward.turn.turn import Turn
from streamward.wire.decoder import MEGABYTE
from streamward.wire.dialect import Dialect
from streamward.wire.failure import ErrorClass, Failure
from streamward.wire.request import Request


class Turns:
    """The turns in progress."""

    def __init__(self, observer: Observer, memory: Memory) -> None:
        self._observer, self._memory = observer, memory
        self._kept = KeptTurns()
        memory.resumed_replies.restore(resumed_ids.load(), monotonic())
        #: One for each turn, even one whose client is away.
        self.running: set[SocketRunner] = set()

    def stop(self) -> None:
        """Ends every turn with an error, because the proxy is shutting down."""
        for runner in list(self.running):
            runner.stop()

    async def guard(self, exchange: Exchange, dialect: Dialect, asked: Request) -> web.StreamResponse:
        is_named = dialect.takes_event_ids and exchange.request.headers.get("X-Streamward-Turn")
        if is_named and exchange.plan.policy.mode != "observe":
            return await self._attach(exchange, dialect, asked)
        head, rest, is_broken = await self._run(exchange, self._turn(exchange, dialect, asked), exchange.open)
        return await (exchange.break_off if is_broken else exchange.close)(head, rest)

    async def _attach(self, exchange: Exchange, dialect: Dialect, asked: Request) -> web.StreamResponse:
        """Serves a client that names its turn, and so may lose its connection and come back."""
        key, last_id = self._kept.key(exchange.request, asked.body), exchange.request.headers.get("Last-Event-ID")
        if (kept := self._kept.find(key)) is None:
            if last_id:
                raise gone("No turn with this key, credential and body is kept.")
            generate = partial(self._run, exchange, self._turn(exchange, dialect, asked))
            kept = self._kept.start(key, exchange.id, exchange.plan.limits.retained_mb * MEGABYTE, generate)

        def overrun(refusal: Refusal) -> bytes:
            failure = Failure(refusal.message, ErrorClass.BAD_REQUEST, refusal.status, {"code": refusal.code})
            return dialect.writer(asked).fail(failure, None)

        return await kept.serve(exchange, kept.position_after(last_id), overrun)

    def _turn(self, exchange: Exchange, dialect: Dialect, asked: Request) -> Turn:
        plan, headers = exchange.plan, exchange.request.headers
        if len(self._observer.open_turns) >= plan.limits.open_turns:
            message = f"streamward has {plan.limits.open_turns} turns open, the limit set by limits.open_turns."
            raise Refusal(503, "too_many_turns", message, retryable=True)
        asked.headers, asked.path, asked.is_signed = headers, exchange.path, bool(signed_names(headers))
        return Turn(exchange.id, dialect, asked, plan, self._memory, monotonic(), time.time())

    async def _run(self, exchange: Exchange, turn: Turn, open_outlet: OpenOutlet) -> tuple[Head, bytes, bool]:
        machine, settings = machine_for(turn), exchange.config.settings
        if settings.capture:
            is_repeat = self._memory.is_repeat(turn.request, turn.report.started)
            machine = self._observer.captures.recording(machine, turn, is_repeat, settings.capture)
        runner = SocketRunner(machine, exchange, open_outlet)
        self.running.add(runner)
        self._observer.opened(turn)
        try:
            head, rest, is_broken = await runner.run()
            if turn.report.error:  # it may have come inside a 200
                rest = held_keys.without_keys(rest, (target.endpoint for target in turn.plan.targets))
            return head, rest, is_broken
        finally:
            self.running.discard(runner)
            self._observer.closed(turn)
