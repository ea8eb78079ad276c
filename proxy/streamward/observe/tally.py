"""Counts each turn once, when it ends. Open turns are read only when somebody looks, so an event costs nothing."""

from collections import Counter as Counts
from collections import defaultdict
from collections.abc import Iterable, Mapping
from itertools import zip_longest

from streamward.observe import catalogue as metric
from streamward.observe.results import (
    flaw_in,
    is_unanswered,
    lap_result,
    mode_of,
    outcome_of,
    races_in,
    repairs_made,
    result_of,
    sighting_in,
    steps_untried,
)
from streamward.observe.rows import Labels, Row, Rows, Series
from streamward.observe.text import model_name
from streamward.turn.report import AttemptReport, Report, Snapshot
from streamward.turn.turn import Turn
from streamward.wire.failure import ErrorClass, Origin

_LOOP_RULE = "loop-in-"
_TOOL_REPAIR = "tool_call_"
_MOST_STAND_INS = 20


class Tally:
    """Every figure that the metrics, the page and the summary show."""

    def __init__(self) -> None:
        self.rows = Rows()
        # Each starts with one series at zero, so that a dashboard can tell "none" from "not scraped".
        self.guard_faults = Counts(proxy=0)
        self.reloads = Counts(ok=0, failed=0)
        self.last_reload_failed = False
        self.unguarded: Counts[str] = Counts()
        self.refusals = Counts(too_many_turns=0)
        #: Turns by the target that answered and the one that was asked for, where they differ.
        self.stand_ins: Counts[tuple[Labels, Labels]] = Counts()

    def row_of(self, turn: Turn) -> Row:
        """Return the row of the last target that a turn tried, under which the turn counts."""
        report = turn.report
        if report.attempts:
            return self.row_for(report.attempts[-1], report)
        return self.rows.find(*turn.plan.targets[0].key, report.dialect, mode_of(report), False)

    def count(self, turn: Turn, is_incident: bool) -> None:
        """Count a turn that has ended."""
        report, row = turn.report, self.row_of(turn)
        counts = row.counts
        # A turn that is closed while still open was cancelled, and so has no client.
        counts[metric.TURNS, "client_left" if report.outcome == "open" else outcome_of(report)] += 1
        _time(row, report)
        if len(targets := turn.plan.targets) > 1 or targets[0].renamed:
            self._count_stand_ins(turn)
        if report.outcome == "clean" and not is_incident:  # nearly every turn, so it takes a short way
            counts[metric.ATTEMPTS, "ok"] += 1
            _count_tokens(counts, report.attempts[0])
            return
        self._count_attempts(turn)
        _count_sighting(counts, turn)
        counts[(metric.UNANSWERED_TURNS,)] += is_unanswered(report)
        for race in races_in(turn):
            counts[metric.RACES, race.winner] += 1
            counts[(metric.RACE_TOKENS,)] += race.tokens
        if error := report.error or flaw_in(report):
            counts[metric.FAILURES, error.value] += 1
        if lap := lap_result(report):
            counts[metric.LAPS, lap] += 1
        for repair in repairs_made(report):
            counts[metric.REPAIRS, repair] += 1
            if repair.startswith(_TOOL_REPAIR):
                counts[metric.TOOL_CALLS, repair.removeprefix(_TOOL_REPAIR)] += 1
        for guard, _ in report.guard_faults:
            self.guard_faults[guard] += 1

    def catch_up(self, open_turns: Mapping[Turn, Snapshot]) -> None:
        """Bring the open turns' tokens and failed attempts into the counters, so that an outage shows at once.

        An estimate can be above what the provider later reports. The counter then waits for the truth to pass it.
        """
        so_far: defaultdict[Row, defaultdict[Series, float]] = defaultdict(lambda: defaultdict(int))
        for turn, snapshot in open_turns.items():
            for attempt in snapshot.attempts:
                _count_tokens(counts := so_far[self.row_for(attempt, turn.report)], attempt)
                if attempt.failure:
                    counts[metric.ATTEMPTS, result_of(attempt, turn.report)] += 1
        for row, counts in so_far.items():
            for series, count in counts.items():
                row.shown[series] = max(row.shown[series], row.counts[series] + count)

    def row_for(self, attempt: AttemptReport, report: Report) -> Row:
        served = attempt.status is not None and attempt.status < 300
        return self.rows.find(attempt.upstream, attempt.model, report.dialect, mode_of(report), served)

    def _count_stand_ins(self, turn: Turn) -> None:
        report, first = turn.report, turn.plan.targets[0].endpoint
        alike = {target.endpoint.name for target in turn.plan.targets if target.endpoint.pool == first.pool}
        answering = (one for one in report.attempts if one.delivered_tokens)
        others = (one for one in answering if one.model != report.model or one.upstream not in alike)
        for labels in {self.row_for(attempt, report).labels for attempt in others}:
            pair = labels, labels._replace(upstream=first.pool, model=model_name(report.model))
            if pair in self.stand_ins or len(self.stand_ins) < _MOST_STAND_INS:
                self.stand_ins[pair] += 1

    def _count_attempts(self, turn: Turn) -> None:
        report = turn.report
        mended: dict[tuple[Row, str], str] = {}
        for attempt, retry in zip_longest(report.attempts, report.attempts[1:]):
            row, result = self.row_for(attempt, report), result_of(attempt, report)
            counts, delivered = row.counts, attempt.delivered_tokens
            for mend in attempt.mends:
                mended[row, mend.name] = "answered" if attempt.output_tokens or result == "ok" else "failed"
            _count_causes(counts, attempt, result)
            _count_tokens(counts, attempt)
            counts[metric.WASTED_TOKENS, "output", "no"] += attempt.output_tokens - delivered
            counts[metric.WASTED_TOKENS, "prompt", "no"] += attempt.waste.uncached
            if attempt.waste.cached:
                counts[metric.WASTED_TOKENS, "prompt", "yes"] += attempt.waste.cached
            if retry and retry.raced is None:
                lost_from = attempt.ended if delivered and attempt.ended else attempt.started
                counts[(metric.RECOVERY_SECONDS,)] += max(retry.started - lost_from, 0)
            elif retry and attempt.failure:  # the client waited through the silence
                counts[(metric.RECOVERY_SECONDS,)] += attempt.silence if delivered else retry.started - attempt.started
        for (row, name), result in mended.items():
            row.counts[metric.MENDS, name, result] += 1


class Totals:
    """The sums of each counter over some rows."""

    def __init__(self, rows: Iterable[Row]) -> None:
        self._sums: defaultdict[metric.Counter, Counts[tuple[str, ...]]] = defaultdict(Counts)
        for row in rows:
            for series, count in row.counts.items():
                if count or series in row.shown:
                    self._sums[series[0]][series[1:]] += round(row.value(series))

    def by(self, counter: metric.Counter, label: int = 0) -> dict[str, int]:
        """Sum a counter by one of its own labels. The largest comes first, and zeros are left out."""
        sums: Counts[str] = Counts()
        for values, count in self._sums[counter].items():
            sums[values[label]] += count
        return dict((+sums).most_common())

    def sum(self, counter: metric.Counter) -> int:
        return self._sums[counter].total()

    def waste(self) -> dict[str, int]:
        """Count the wasted tokens, with those apart that a provider read from its cache, which cost far less."""
        by_cache = self.by(metric.WASTED_TOKENS, 1)
        return {"uncached": by_cache.get("no", 0), "cached": by_cache.get("yes", 0)}

    def faults(self) -> dict[str, int]:
        """Count the attempts that failed, by result."""
        return {result: count for result, count in self.by(metric.ATTEMPTS).items() if result not in metric.NO_FAULT}


def _count_tokens(counts: defaultdict[Series, float], attempt: AttemptReport) -> None:
    counts[(metric.PROMPT_TOKENS,)] += attempt.prompt_tokens
    counts[(metric.GENERATED_TOKENS,)] += attempt.output_tokens
    counts[(metric.DELIVERED_TOKENS,)] += attempt.delivered_tokens


def _count_causes(counts: defaultdict[Series, float], attempt: AttemptReport, result: str) -> None:
    counts[metric.ATTEMPTS, result] += 1
    failed = result not in metric.NO_FAULT
    if attempt.resume:
        counts[metric.RESUMES, str(attempt.resume), "failed" if failed else result] += 1
    if attempt.purpose == "probe":
        how_failed = "refused" if 400 <= (attempt.status or 0) < 500 else "failed"
        counts[metric.PROBES, how_failed if failed else "answered" if result == "ok" else result] += 1
    for defect in set(attempt.call_defects):
        counts[metric.CALL_DEFECTS, str(defect)] += 1
    # A user's rule may have any name. Only for these origins is the label the proxy's own.
    origin = attempt.failure and attempt.failure.origin
    if origin is Origin.WATCHDOG:
        counts[metric.WATCHDOG_TRIPS, attempt.rule] += 1
    elif origin is Origin.GUARD and attempt.rule.startswith(_LOOP_RULE):
        counts[metric.LOOPS, attempt.rule.removeprefix(_LOOP_RULE)] += 1
    elif origin is Origin.GUARD and attempt.error is ErrorClass.BROKEN_TOOL_CALL:
        counts[metric.TOOL_CALLS, "refused"] += 1


def _count_sighting(counts: defaultdict[Series, float], turn: Turn) -> None:
    if seen := sighting_in(turn):
        counts[metric.FAULTS_SEEN, seen.fault, "whole" if seen.looked_whole else "faulty"] += 1
        counts[(metric.WOULD_COST,)] += seen.extra_tokens
        for action in set(steps_untried(turn.report)):
            counts[metric.WOULD_TRY, action] += 1


def _time(row: Row, report: Report) -> None:
    if report.ended is None:
        return
    row.histograms[metric.DURATION].add(report.ended - report.started)
    if report.streamed and report.first_output is not None:
        row.histograms[metric.FIRST_TOKEN].add(report.first_output - report.started)
        # Output that came all at once, such as a held tool call, says nothing of the model's pace.
        seconds, attempts = report.ended - report.first_output, report.attempts
        tokens = attempts[0].delivered_tokens if len(attempts) == 1 else report.delivered_tokens
        if report.outcome in ("clean", "mended") and tokens > 1 and seconds > 0:
            row.histograms[metric.PER_TOKEN].add(seconds / (tokens - 1))
