"""Gives the proxy's present state as JSON: its open streams, and all that the status page shows."""

import heapq
import math
import re
import time
from collections import defaultdict
from collections.abc import Mapping

from streamward.observe import catalogue as metric
from streamward.observe.observer import Observer
from streamward.observe.results import mode_of
from streamward.observe.summary import guarded, observed_models, repairs
from streamward.observe.tally import Totals
from streamward.observe.text import model_name
from streamward.turn.health import TargetHealth
from streamward.turn.report import Snapshot
from streamward.turn.turn import Turn
from streamward.wire.jsonio import Json

_STREAMS_ON_THE_PAGE = 50
_SILENT_AFTER = 10.0
# A reply that is not streamed says nothing until it is whole.
_USUAL_WAIT_FOR_A_BODY = 120.0
_REFUSALS_SHOWN_FOR = 60.0
# A banner is not raised for a failure that a retry makes good at once, nor kept for a target that nobody uses.
_BRIEF_FAILURE, _UNUSED_AFTER = 2.0, 900.0
_REQUEST_ID = re.compile(r"(?<![0-9a-f])[0-9a-f]{16}(?![0-9a-f])")
_WORST_FIRST = ("down", "failing", "silent", "up", "unknown")


def streams(observer: Observer, most: int | None = None) -> list[Json]:
    """Describe the open turns, the oldest first."""
    turns, now = observer.open_turns, time.monotonic()
    return [_stream(turn, now) for turn in heapq.nsmallest(most or len(turns), turns, lambda turn: turn.report.started)]


def incidents(observer: Observer, query: str) -> list[Json]:
    """List the latest incidents, or those that a query finds. A request id is found in any text around it."""
    if not (query := query.strip()):
        return [*observer.open_incidents(), *observer.incidents.newest_first()]
    named = filter(None, map(observer.find, dict.fromkeys(_REQUEST_ID.findall(query.lower()))))
    return list(named) or observer.incidents.search(query, observer.open_incidents())


def overview(observer: Observer, query: str = "") -> Json:
    """Gather all that the page shows. Its totals leave out observed turns, in which nothing was mended or tried."""
    tally, now = observer.tally, time.monotonic()
    tally.catch_up(open_turns := observer.snapshots(now))
    totals, everything, models = guarded(tally), Totals(tally.rows), observed_models(tally)
    return {
        "started": observer.started,
        "now": time.time(),
        "observing": bool(models),
        "observed": models,
        "turns": totals.by(metric.TURNS),
        "unanswered": totals.sum(metric.UNANSWERED_TURNS),
        "failures": totals.by(metric.FAILURES),
        "repairs": repairs(totals),
        "races": totals.by(metric.RACES),
        "race_tokens": totals.sum(metric.RACE_TOKENS),
        "delivered_tokens": everything.sum(metric.DELIVERED_TOKENS),
        "wasted_tokens": totals.waste(),
        "waste_budget_spent": not observer.waste_budget,
        "recent_refusals": observer.incidents.refusals_since(time.time() - _REFUSALS_SHOWN_FOR),
        "unguarded": dict(+tally.unguarded),
        "last_reload_failed": tally.last_reload_failed,
        "open_streams": len(observer.open_turns),
        "streams": streams(observer, _STREAMS_ON_THE_PAGE),
        "targets": targets(observer, open_turns, now),
        "incidents": incidents(observer, query),
    }


def silences(observer: Observer, open_turns: Mapping[Turn, Snapshot], now: float) -> dict[tuple[str, str], float]:
    """Give, for each target that is being waited for, how long it has shown no sign of life to any turn."""
    longest: dict[tuple[str, str], float] = {}
    quiet_for: defaultdict[tuple[str, str], float] = defaultdict(lambda: math.inf)
    for turn, snapshot in open_turns.items():
        waited = next((one for one in snapshot.attempts if one.ended is None and one.dropped is None), None)
        if waited is None:
            continue
        key = observer.tally.row_for(waited, turn.report).target
        if snapshot.silence_excused or waited.output_tokens:
            quiet_for[key] = min(quiet_for[key], 0 if snapshot.silence_excused else snapshot.silence)
        if turn.report.streamed or snapshot.silence >= _USUAL_WAIT_FOR_A_BODY:
            health = snapshot.target and observer.memory.health.of(snapshot.target, now)
            since_success = now - health.last_success if health else math.inf
            longest[key] = max(longest.get(key, 0), min(snapshot.silence, since_success))
    return {key: round(min(seconds, quiet_for[key]), 3) for key, seconds in longest.items()}


def targets(observer: Observer, open_turns: Mapping[Turn, Snapshot], now: float) -> list[Json]:
    """Describe each target, the worst first."""
    silent, found = silences(observer, open_turns, now), []
    for key, health in sorted(observer.targets().items()):
        totals = Totals(row for row in observer.tally.rows if row.target == key)
        found.append({"upstream": key[0], "model": key[1]} | _target(health, totals, silent.get(key, 0), now))
    return sorted(found, key=lambda target: _WORST_FIRST.index(target["state"]))


def _stream(turn: Turn, now: float) -> Json:
    report, usage = turn.report, turn.snapshot(now)
    share = usage.context_share
    return {
        "request_id": report.id,
        "dialect": report.dialect,
        "model": model_name(report.model),
        "upstream": usage.target.endpoint.name if usage.target else None,
        "mode": mode_of(report),
        "streamed": report.streamed,
        "state": usage.state,
        "attempts": len(report.attempts),
        "seconds": round(now - report.started, 3),
        "idle_seconds": round(usage.silence, 3),
        "prompt_tokens": usage.prompt_tokens,
        "prompt_estimated": usage.prompt_is_estimated,
        "output_tokens": usage.output_tokens,
        "output_estimated": usage.output_is_estimated,
        "delivered_tokens": usage.delivered_tokens,
        "context_window": usage.target.context_window if usage.target else None,
        "context_share": None if share is None else round(share, 6),
    }


def _target(health: TargetHealth, totals: Totals, silence: float, now: float) -> Json:
    is_silent = silence >= _SILENT_AFTER and health.state in ("up", "unknown")
    since = now - silence if is_silent else health.since
    has_lasted = health.state == "down" or (health.is_failing and now - (health.since or 0) >= _BRIEF_FAILURE)
    return {
        "state": "silent" if is_silent else health.state,
        "since": _unix_time(since, now),
        "last_tried": _unix_time(health.last_tried, now),
        "needs_attention": is_silent or (has_lasted and (silence > 0 or now - health.last_tried < _UNUSED_AFTER)),
        "cause": health.cause,
        "strikes": health.strikes,
        "attempts": totals.sum(metric.ATTEMPTS),
        "faults": totals.faults(),
        "call_defects": totals.by(metric.CALL_DEFECTS),
        "mends": totals.by(metric.MENDS),
    }


def _unix_time(at: float | None, now: float) -> float | None:
    return None if at is None or math.isinf(at) else round(time.time() - (now - at), 3)
