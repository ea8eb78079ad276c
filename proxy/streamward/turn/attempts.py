"""A turn's attempts: the one or two that exist now, and how the earlier ones ended."""

from streamward.config.plan import Plan
from streamward.turn import accounts
from streamward.turn.attempt import Attempt
from streamward.turn.commands import Close, Command, Open
from streamward.turn.deadlines import NEVER, Deadline, hard_deadline, last_deadline, soft_deadline
from streamward.turn.delivery import Delivery
from streamward.turn.memory import Memory
from streamward.turn.report import Report
from streamward.turn.state import CLOSED, OPEN, SCHEDULED, STALLED, moved
from streamward.turn.step import Ending, Outcome, Purpose, Step
from streamward.wire.dialect import Dialect
from streamward.wire.jsonio import dumps
from streamward.wire.request import Request


class Attempts:
    """Moves each attempt through its states, and adds the `Open` and `Close` commands for that to `commands`."""

    #: What the stalled attempt would have ended in at its soft deadline. It is in `history` while that one is open.
    stalled: Outcome | None = None

    def __init__(
        self,
        dialect: Dialect,
        request: Request,
        plan: Plan,
        memory: Memory,
        report: Report,
        delivery: Delivery,
        commands: list[Command],
    ) -> None:
        self._dialect, self._request, self._plan, self._memory = dialect, request, plan, memory
        self._report, self._delivery, self._commands = report, delivery, commands
        #: Those that are scheduled or open, by number.
        self.live: dict[int, Attempt] = {}
        self.history: list[Outcome] = []

    def schedule(self, step: Step, now: float) -> None:
        attempt = Attempt(len(self._report.attempts), step, self._dialect, self._request, self._plan, self._report.id)
        self.live[attempt.number], attempt.opened_at = attempt, now + step.delay
        if step.purpose is Purpose.PROBE:
            self._memory.note_probe(step.target, now)
        if not step.delay:
            self.open(attempt, now)

    def open(self, attempt: Attempt, now: float) -> None:
        step, target, join = attempt.step, attempt.step.target, attempt.step.join
        attempt.state = moved(attempt.state, OPEN)
        attempt.opened_at = attempt.heard_at = attempt.progress_at = now
        accounts.open_account(attempt, self._report, now)
        self._memory.health.trying(target, self._plan.policy.retry, now)
        if step.purpose is Purpose.PROOF:
            body = dumps(step.prepared.data)
        else:
            model, continuation = target.model if target.renamed else None, join.continuation if join else None
            body = self._request.reworded(step.prepared.data, model, continuation, step.purpose is Purpose.PROBE)
        self._commands.append(
            Open(attempt.number, target, body, join.base_path if join else None, step.prepared.headers)
        )

    def stall(self, attempt: Attempt, outcome: Outcome, silent_since: float) -> None:
        attempt.state, attempt.silent_since = moved(attempt.state, STALLED), silent_since
        self.stalled = outcome
        self.history.append(outcome)

    def unstall(self, attempt: Attempt) -> None:
        self.history = [outcome for outcome in self.history if outcome is not self.stalled]
        attempt.state, self.stalled = moved(attempt.state, OPEN), None

    def revive(self, attempt: Attempt, now: float) -> None:
        """The stalled attempt has moved on, so its silence was work."""
        assert self.stalled and self.stalled.failure
        self._memory.races.was_work(attempt.step.target, self.stalled.failure.rule, now - attempt.silent_since)
        self.unstall(attempt)
        self.won_by(attempt.number, now)

    def won_by(self, winner: int, now: float) -> None:
        """Closes the other attempt, if there is one."""
        for loser in [attempt for attempt in self.live.values() if attempt.number != winner]:
            if loser.state is not STALLED:
                self._drop(loser, now)
                continue
            self.close(loser, self.stalled, now)
            self.stalled = None
            if loser.is_author:
                self._report.repairs |= loser.context.repairs
            if self._plan.policy.race == "on":  # an eager race says little against its loser
                self._memory.health.strike(loser.step.target, self._plan.policy.retry, now)

    def drop_all(self, now: float) -> None:
        for attempt in list(self.live.values()):
            if attempt.state is STALLED:
                self.unstall(attempt)
            self._drop(attempt, now)

    def close(self, attempt: Attempt, outcome: Outcome | None, now: float) -> None:
        attempt.state = moved(self.live.pop(attempt.number).state, CLOSED)
        self._memory.held -= attempt.charged
        self._commands.append(Close(attempt.number, attempt.reply.done))
        accounts.close_account(attempt, outcome, self._report, self._delivery, now)

    def deadlines(self, attempt: Attempt) -> tuple[Deadline, Deadline]:
        """The hard one and the soft one. Only an attempt that runs alone is raced."""
        policy, is_open = self._plan.policy, attempt.state is OPEN
        hard = hard_deadline(attempt, self._request, policy, is_racer=is_open and self.stalled is not None)
        if not is_open and len(self.live) == 1:
            hard = min(hard, last_deadline(attempt, policy))
        is_alone = is_open and len(self.live) == 1
        return hard, soft_deadline(attempt, self._request, policy, self._memory.races) if is_alone else NEVER

    def next_time(self, attempt: Attempt) -> float:
        return attempt.opened_at if attempt.state is SCHEDULED else min(self.deadlines(attempt)).at

    def _drop(self, attempt: Attempt, now: float) -> None:
        if attempt.state is SCHEDULED:
            attempt.state = moved(self.live.pop(attempt.number).state, CLOSED)
        else:
            self.close(attempt, None, now)
            self.history.append(Outcome(attempt.number, attempt.step, Ending.DROPPED, decoder=attempt.decoder))
