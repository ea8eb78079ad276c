"""A stalled attempt and the one that races it, with their events in every order, told straight to the turn."""

import json
import math
from itertools import combinations, count

import pytest

from judge import verdict
from judge.case import Case
from judge.client import read
from judge.provider import Provider
from judge.trial import DIALECTS
from streamward.demo.provider import Received, answer_to_proof
from streamward.demo.script import HANG
from streamward.turn import events
from streamward.turn.memory import Memory
from streamward.turn.resume.proof import is_proof_request
from streamward.turn.runner import Runner
from streamward.turn.simulator import Status
from streamward.turn.turn import Turn
from support.simulation import moves

CHUNKS = 3


class Race(Runner):
    """Leaves it to the test which attempt moves next. Time passes only in `wait`."""

    def __init__(self, case, provider):
        dialect = DIALECTS[case.dialect.name]
        request = dialect.request(json.dumps(case.request).encode(), case.request, case.path)
        super().__init__(Turn("0123456789abcdef", dialect, request, case.config.plan("m"), Memory(), 0))
        self.case, self.script = case, provider.script()
        self.now, self.wake_at, self.wire = 0, math.inf, b""
        self.moves, self.proofs, self.still_open = {}, set(), set()

    def open(self, command):
        path = command.path or self.case.path
        if is_proof_request(command.body):
            reply = answer_to_proof(path, self.case.honours_prefill(command.target.endpoint.name))
            self.proofs.add(command.attempt)
        else:
            reply = self.script(Received("POST", path, {}, command.body))
        self.moves[command.attempt] = [move for move in moves(reply) if not isinstance(move, float)] + [None]
        self.still_open.add(command.attempt)
        assert len(self.still_open) <= 2

    def close(self, command):
        self.still_open.remove(command.attempt)

    def supersede(self, command):
        pass

    def send(self, data):
        self.wire += data

    def wake(self, at):
        self.wake_at = at

    def finished(self):
        self.wire += self.finish.data

    def play(self, attempt, how_many=None):
        """Also for an attempt that is closed, since its bytes may have been on their way."""
        for move in self.moves[attempt][:how_many]:
            del self.moves[attempt][0]
            if isinstance(move, Status):
                self.tell(events.Answered(self.now, attempt, *move))
            elif isinstance(move, bytes):
                self.tell(events.Received(self.now, attempt, move))
            else:
                self.tell(events.Ended(self.now, attempt, move))

    def wait(self):
        assert self.wake_at < math.inf, "the turn would hang"
        self.now, self.wake_at = self.wake_at, math.inf
        self.tell(events.Woken(self.now))

    def stall_after(self, how_many):
        """The number of the attempt that races the first, or None if none does."""
        self.tell(events.Started(0))
        self.play(0, how_many)
        while self.still_open & self.proofs or (self.still_open == {0} and self.now < 300):
            self.play(max(self.still_open)) if self.still_open & self.proofs else self.wait()
        return max(self.still_open) if len(self.still_open) == 2 else None

    def run_out(self):
        while not self.finish:
            self.play(min(self.still_open)) if self.still_open else self.wait()


def shares(size):
    """How many moves make each step: all but the last in even chunks, then the end."""
    bounds = sorted({round((size - 1) * step / CHUNKS) for step in range(CHUNKS + 1)} | {size})
    return [end - start for start, end in zip(bounds, bounds[1:], strict=False)]  # noqa: RUF007


def races(seed):
    """Each order of one case's race, as a turn that has reached it and the steps to take."""
    case = Case(seed)
    if not case.is_streamed or case.has_defect:
        return
    provider, before = Provider(case), case.rng.randint(0, 7)
    provider.pause_rate, provider.fault_rate = 0, 0.5
    race = Race(case, provider)
    racer = race.stall_after(before)
    if racer is None or any(HANG in (attempt.steps or ()) for attempt in provider.attempts):
        return
    provider.fault_rate, provider.help_rate = 0, 1
    sizes = {attempt: shares(len(race.moves[attempt])) for attempt in (0, racer)}
    steps = range(len(sizes[0]) + len(sizes[racer]))
    for turns_of_first in combinations(steps, len(sizes[0])):
        del provider.attempts[2:]
        race = Race(case, provider)
        race.stall_after(before)
        left = {attempt: iter(amounts) for attempt, amounts in sizes.items()}
        order = [0 if step in turns_of_first else racer for step in steps]
        yield race, provider, [(attempt, next(left[attempt])) for attempt in order]


def seeds_with_a_race(how_many):
    found = (seed for seed in count() if next(races(seed), None))
    return [next(found) for _ in range(how_many)]


@pytest.mark.parametrize("seed", seeds_with_a_race(9))
def test_a_race_ends_truthfully_in_every_order_of_events(seed):
    for race, provider, steps in races(seed):
        attempts = provider.attempts
        for attempt, how_many in steps:
            race.play(attempt, how_many)
        race.run_out()
        assert not race.still_open
        reading = read(race.case.dialect.name, True, race.head.status, race.wire, provider.has_finished_every_chunk)
        for index in range(race.case.choices):
            verdict.answer(race.case, attempts, reading, index)
        verdict.reasoning(race.case, attempts, reading)
        assert reading.error is None or any(attempt.fault for attempt in attempts), steps


@pytest.mark.parametrize("seed", seeds_with_a_race(2))
def test_nothing_runs_on_when_the_client_leaves_in_a_race(seed):
    for number, (race, _, steps) in enumerate(races(seed)):
        leaves_after = number % len(steps)
        for attempt, how_many in steps[:leaves_after]:
            race.play(attempt, how_many)
        race.tell(events.ClientLeft(race.now))
        heard = race.wire
        for attempt, how_many in steps[leaves_after:]:
            race.play(attempt, how_many)
        race.tell(events.Woken(race.now + 3600))
        assert not race.still_open
        assert race.wire == heard
