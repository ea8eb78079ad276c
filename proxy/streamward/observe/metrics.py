"""Writes the tally in the format that Prometheus scrapes."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from importlib.metadata import version
from itertools import accumulate
from time import monotonic

from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString

from streamward.observe import log
from streamward.observe.catalogue import COUNTERS, HISTOGRAMS
from streamward.observe.observer import Observer
from streamward.observe.rows import Labels, Row
from streamward.observe.status import silences

_VERSION = version("streamward")


def exposition(observer: Observer) -> tuple[bytes, str]:
    """Return the body and the content type of /metrics."""
    return generate_latest(_Scrape(observer)), CONTENT_TYPE_PLAIN_0_0_4


class _Scrape(Collector):
    def __init__(self, observer: Observer) -> None:
        self._observer, self._tally = observer, observer.tally
        self._now = monotonic()
        self._open = observer.snapshots(self._now)

    def collect(self) -> Iterator[Metric]:
        self._tally.catch_up(self._open)
        yield from self._open_turns()
        yield from self._counters()
        yield from self._histograms()
        yield from self._targets()
        yield from self._proxy()
        yield from ProcessCollector(registry=None).collect()

    def _open_turns(self) -> Iterator[Metric]:
        streams: Counter[Row] = Counter()
        tokens: Counter[Row] = Counter()
        fullest: defaultdict[Row, float] = defaultdict(float)
        for turn, usage in self._open.items():
            row = self._tally.row_of(turn)
            streams[row] += 1
            tokens[row] += usage.prompt_tokens + usage.output_tokens
            fullest[row] = max(fullest[row], usage.context_share or 0)
        yield self._gauge("streamward_open_streams", "Turns in progress.", streams)
        yield self._gauge("streamward_context_tokens", "Prompt and output tokens of the turns in progress.", tokens)
        yield self._gauge("streamward_context_fill_ratio", "The fullest context window of a turn in progress.", fullest)

    def _gauge(self, name: str, help: str, values: Mapping[Row, float]) -> Metric:
        family = GaugeMetricFamily(name, help, labels=Labels._fields)
        for row in self._tally.rows:
            family.add_metric(row.labels, values[row])
        return family

    def _counters(self) -> Iterator[Metric]:
        families = {
            one: CounterMetricFamily(one.name, one.help, labels=(*Labels._fields, *one.labels)) for one in COUNTERS
        }
        for row in self._tally.rows:
            for series in row.counts:
                families[series[0]].add_metric((*row.labels, *series[1:]), row.value(series))
        yield from families.values()

    def _histograms(self) -> Iterator[Metric]:
        for histogram in HISTOGRAMS:
            family = HistogramMetricFamily(histogram.name, histogram.help, labels=Labels._fields)
            bounds = [floatToGoString(bound) for bound in (*histogram.bounds, float("inf"))]  # type: ignore[no-untyped-call]
            for row in self._tally.rows:
                buckets = row.histograms[histogram]
                family.add_metric(row.labels, list(zip(bounds, accumulate(buckets.counts), strict=True)), buckets.sum)
            yield family

    def _targets(self) -> Iterator[Metric]:
        labels = ("upstream", "model")
        up = GaugeMetricFamily("streamward_target_up", "0 while turns start on a spare, if any.", labels=labels)
        failing = GaugeMetricFamily("streamward_target_failing", "1 from a failure to the next output.", labels=labels)
        strikes = GaugeMetricFamily("streamward_target_strikes", "The target's failures in a row.", labels=labels)
        silent = GaugeMetricFamily(
            "streamward_target_silent_seconds", "How long all its open attempts have been silent.", labels=labels
        )
        waited = silences(self._observer, self._open, self._now)
        for target, health in self._observer.targets().items():
            up.add_metric(target, health.state != "down")
            failing.add_metric(target, health.is_failing)
            strikes.add_metric(target, health.strikes)
            silent.add_metric(target, waited.get(target, 0))
        yield from (up, failing, strikes, silent)

    def _proxy(self) -> Iterator[Metric]:
        info = GaugeMetricFamily("streamward_build_info", "The running version.", labels=["version"])
        info.add_metric([_VERSION], 1)
        yield info
        yield _by("streamward_guard_faults", "Guards that threw.", "guard", self._tally.guard_faults)
        yield _by("streamward_refusals", "Requests that the proxy itself turned down.", "code", self._tally.refusals)
        yield _by("streamward_unguarded", "LLM requests in an API that is not guarded.", "api", self._tally.unguarded)
        yield _by("streamward_reloads", "Reloads of the config.", "result", self._tally.reloads)
        yield GaugeMetricFamily(
            "streamward_last_reload_successful",
            "0 while an older config is in force.",
            not self._tally.last_reload_failed,
        )
        yield GaugeMetricFamily("streamward_held_bytes", "What open attempts hold back.", self._observer.memory.held)
        yield GaugeMetricFamily(
            "streamward_waste_budget_tokens", "Tokens that may still be wasted.", self._observer.waste_budget
        )
        yield CounterMetricFamily(
            "streamward_log_lines_dropped", "Lines that nobody read in time.", log.dropped_lines()
        )


def _by(name: str, help: str, label: str, counts: Mapping[str, int]) -> Metric:
    family = CounterMetricFamily(name, help, labels=[label])
    for value, count in counts.items():
        family.add_metric([value], count)
    return family
