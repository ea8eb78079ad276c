"""Runs one case, paced and in other chunks, and judges it."""

import random
from itertools import groupby

from judge import next_turn, verdict
from judge.case import Case
from judge.client import Wrong, read, require
from judge.provider import Provider
from streamward.turn.memory import Memory
from streamward.wire.chat import CHAT
from streamward.wire.gemini import GEMINI
from streamward.wire.messages import MESSAGES
from streamward.wire.ollama import OLLAMA
from streamward.wire.responses import RESPONSES
from support.simulation import scattered, simulate

DIALECTS = {"chat": CHAT, "messages": MESSAGES, "responses": RESPONSES, "ollama": OLLAMA, "gemini": GEMINI}


class Trial:
    """`wrong` is the first promise that the proxy broke, or None."""

    def __init__(self, seed, recorded=False):
        self.case = Case(seed, recorded)
        self.provider = Provider(self.case)
        self.attempts, self.result, self.reading, self.rechunked, self.wrong = [], None, None, None, None
        try:
            self._run()
        except Wrong as wrong:
            self.wrong = wrong

    def _run(self):
        memory = Memory()
        self.result = self._simulate(self.provider.script(), memory=memory)
        self.attempts = self.provider.attempts[:]
        self.reading = self._read(self.result)
        verdict.check(self.case, self.provider, self.result, self.reading)
        if self.case.is_stored and self.reading.error is None and self.reading.choice().finish == "stop":
            next_turn.check(self.case, self.attempts, self.result, self.reading, self._simulate, memory)
        self.rechunked = other = self._simulate(self.provider.script(self._rechunk))
        same = [request.body for request in other.requests] == [request.body for request in self.result.requests]
        if other.wire != self.result.wire:
            same = same and self._read(other) == self._read(self.result)
        require(same, "paced differs from burst")
        if self.result.now and self.case.seed % 4 == 0:
            # The simulation fails if an upstream request is still open once the client has left.
            self._simulate(self.provider.script(), leaves_at=self.case.rng.uniform(0, self.result.now))

    def _simulate(self, script, request=None, memory=None, **options):
        case = self.case
        random.seed(case.seed)  # for the jitter of a backoff
        try:
            return simulate(
                script,
                request=request or case.request,
                memory=memory,
                dialect=DIALECTS[case.dialect.name],
                path=case.path,
                config=case.config,
                honours_prefill=case.honours_prefill,
                meant_call=None,
                **options,
            )
        except Exception as error:
            self.attempts = self.provider.attempts
            raise Wrong(f"crash: {type(error).__name__}", error) from error

    def _read(self, result):
        case, takes_many_finishes = self.case, self.provider.has_finished_every_chunk
        return read(case.dialect.name, case.is_streamed, result.status, result.wire, takes_many_finishes)

    def _rechunk(self, steps):
        """Events that come at one time, as one burst or cut anywhere."""
        rng, chunks = random.Random(self.case.seed) if self.case.seed % 3 == 0 else None, []
        for is_data, run in groupby(steps, lambda step: isinstance(step, bytes)):
            if not is_data:
                chunks += run
            elif rng:
                chunks += scattered(b"".join(run), rng, 600)
            else:
                chunks.append(b"".join(run))
        return chunks

    @property
    def outcome(self):
        if self.wrong:
            return "wrong"
        if self.reading.error is not None:
            return "error"
        return "whole, at once" if len(self.attempts) == 1 else "whole, after more attempts"
