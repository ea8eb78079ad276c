"""Hears of every request, and tells the tally, the log, the incidents, the captures and the traces."""

import heapq
import time

from streamward.config.plan import Config
from streamward.config.settings import Limits
from streamward.observe import log
from streamward.observe.account import account, trace_id_of
from streamward.observe.capture_folder import Captures
from streamward.observe.incidents import Incidents
from streamward.observe.passed import PassedRequest
from streamward.observe.results import is_incident
from streamward.observe.rows import OTHER
from streamward.observe.summary import summary
from streamward.observe.tally import Tally
from streamward.observe.text import model_name, printable
from streamward.observe.tracing import start_tracing
from streamward.turn.health import TargetHealth
from streamward.turn.memory import Memory
from streamward.turn.report import Snapshot
from streamward.turn.turn import Turn
from streamward.wire.jsonio import Json

#: How many open turns with a failed attempt are listed among the incidents.
_OPEN_INCIDENTS = 5


class Observer:
    """All that one server knows of its own traffic."""

    def __init__(self, memory: Memory, limits: Limits | None = None) -> None:
        self.memory, self._limits = memory, limits or Limits()
        self.open_turns: set[Turn] = set()
        self.tally = Tally()
        self.incidents = Incidents()
        self.captures = Captures(memory)
        self.started = time.time()
        self._traces = start_tracing()
        #: For open turns that were looked at, the provider's words by attempt. Blanking is too slow for every poll.
        self._blanked: dict[Turn, dict[int, Json]] = {}
        #: Upstreams that a reload has removed.
        self._retired: set[str] = set()

    def opened(self, turn: Turn) -> None:
        self.open_turns.add(turn)

    def closed(self, turn: Turn) -> None:
        self.open_turns.discard(turn)
        self._blanked.pop(turn, None)
        try:
            self._tell_of(turn)
        except Exception:
            self._note_bug(turn.report.id)
        self.captures.discard(turn)

    def _tell_of(self, turn: Turn) -> None:
        report, now = turn.report, time.time()
        told = account(turn) if is_incident(report) else None
        self.tally.count(turn, told is not None)
        trace_id = (self._traces and self._traces.record(turn, told)) or trace_id_of(turn)
        if told is None:
            self.incidents.add_quiet(report, trace_id, now)
            return
        told["trace_id"] = trace_id
        told["capture"] = self.captures.keep(turn, told)
        self.incidents.add(told, now)
        log.incident(told)

    def passed(self, request: PassedRequest, status: int, error: bytes) -> None:
        """Note a request that went through unguarded, with its reply's status, and its body if that is an error."""
        try:
            self.incidents.add(request.account(status, error), time.time())
        except Exception:
            self._note_bug(request.id)

    def _note_bug(self, request_id: str) -> None:
        """Log what the observer has thrown. It goes no further, since the client is still owed the end of its reply."""
        self.tally.guard_faults["observer"] += 1
        log.logger.exception("The observer threw, so request %s is not on record.", request_id)

    def refused(self, request_id: str, status: int, code: str, message: str) -> None:
        """Note a request that the proxy itself turned down."""
        self.tally.refusals[code] += 1
        told = {"request_id": request_id, "verdict": "refused", "status": status, "code": code}
        self.incidents.add(told | {"advice": printable(message), "attempts": []}, time.time())
        log.refusal(request_id, status, code, message)

    def unguarded(self, api: str, advice: str) -> None:
        """Count a request in an LLM API that is not guarded, and log the advice the first time."""
        if not self.tally.unguarded[api]:
            log.logger.warning("%s", advice)
        self.tally.unguarded[api] += 1

    def reloaded(self, ok: bool) -> None:
        self.tally.reloads["ok" if ok else "failed"] += 1
        self.tally.last_reload_failed = not ok

    def reconfigured(self, old: Config, new: Config) -> None:
        self._limits = new.settings.limits
        self._retired |= {endpoint.name for endpoint in old.endpoints}
        self._retired -= {endpoint.name for endpoint in new.endpoints}

    def close(self) -> None:
        """Wait until captures and spans are written. Call it before exit, once the last turn has ended."""
        self.captures.flush()
        if self._traces:
            self._traces.close()

    @property
    def waste_budget(self) -> int:
        """How many more tokens may be wasted now."""
        return self.memory.budget.remaining(self._limits)

    def snapshots(self, now: float) -> dict[Turn, Snapshot]:
        return {turn: turn.snapshot(now) for turn in self.open_turns}

    def targets(self) -> dict[tuple[str, str], TargetHealth]:
        """Return the health of each target that has figures, under its labels. The worst stands for `OTHER`."""
        shown, found = {row.target for row in self.tally.rows}, {}
        for health in sorted(self.memory.health.all(), key=lambda health: (health.is_failing, health.state == "down")):
            upstream, model = printable(health.upstream), model_name(health.model)
            key = upstream, model if (upstream, model) in shown else OTHER
            if key in shown and upstream not in self._retired:
                found[key] = health
        return found

    def find(self, request_id: str) -> Json | None:
        """Return the account of a request, whether it is open, was an incident, or was a recent one that was not."""
        turn = next((turn for turn in self.open_turns if turn.report.id == request_id), None)
        return self._open_account(turn) if turn else self.incidents.find(request_id)

    def open_incidents(self) -> list[Json]:
        """Describe the newest open turns in which an attempt has failed, so that a cause shows before they end."""
        troubled = (turn for turn in self.open_turns if any(attempt.failure for attempt in turn.report.attempts))
        return list(map(self._open_account, heapq.nlargest(_OPEN_INCIDENTS, troubled, lambda one: one.report.started)))

    def _open_account(self, turn: Turn) -> Json:
        now = time.monotonic()
        told = account(turn, now, self._blanked.setdefault(turn, {}))
        return told | {"time": time.time() - (now - turn.report.started)}

    def summary(self) -> str:
        return summary(self.tally)
