"""Keeps plain numbers for each upstream, model, dialect and mode, in a bounded number of rows."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

from streamward.observe.catalogue import COUNTERS, HISTOGRAMS, Counter
from streamward.observe.text import model_name, printable

MOST_ROWS = 40
# Of those, the rows for names that no upstream has served. So misspelt names cannot crowd the real ones out.
MOST_UNSERVED = 10
# Interception can name an upstream after a host that the client chose.
_MOST_OVERFLOW_ROWS = 20
OTHER = "(other)"

#: A counter, then the values of its own labels.
Series = tuple[Counter, *tuple[str, ...]]


class Labels(NamedTuple):
    upstream: str
    model: str
    dialect: str
    mode: str


class Buckets:
    """The counts of one histogram."""

    __slots__ = ("bounds", "counts", "sum")

    def __init__(self, bounds: tuple[float, ...]) -> None:
        self.bounds, self.counts, self.sum = bounds, [0] * (len(bounds) + 1), 0.0

    def add(self, value: float) -> None:
        self.counts[bisect_left(self.bounds, value)] += 1
        self.sum += value


class Row:
    """The figures under one set of labels."""

    def __init__(self, labels: Labels) -> None:
        self.labels = labels
        self.target = labels.upstream, labels.model
        self.counts: defaultdict[Series, float] = defaultdict(int)
        for counter in (one for one in COUNTERS if one.mode in (None, labels.mode)):
            for values in product(*counter.labels.values()):
                self.counts[counter, *values] = 0
        self.histograms = {histogram: Buckets(histogram.bounds) for histogram in HISTOGRAMS}
        #: The highest figures that have been shown of the counters that include open turns.
        self.shown: defaultdict[Series, float] = defaultdict(int)

    def value(self, series: Series) -> float:
        return max(self.counts[series], self.shown.get(series, 0))


class Rows:
    """All the rows. Once there are too many, further models share one row, named `(other)`."""

    def __init__(self) -> None:
        self._rows: dict[tuple[str, ...], Row] = {}
        self._unserved: set[Row] = set()
        self._named = 0

    def __iter__(self) -> Iterator[Row]:
        return iter(self._rows.values())

    def find(self, upstream: str, model: str, dialect: str, mode: str, served: bool) -> Row:
        """Return the row for these labels. `served` says that the upstream has accepted a request for the model."""
        row = self._rows.get((upstream, model, dialect, mode))
        if row is None:
            row = self._admit(Labels(printable(upstream), model_name(model), dialect, mode), served)
        if served and self._unserved:
            self._unserved.discard(row)
        return row

    def _admit(self, labels: Labels, served: bool) -> Row:
        if labels in self._rows:  # under the name as it is shown
            return self._rows[labels]
        if self._named < MOST_ROWS and (served or len(self._unserved) < MOST_UNSERVED):
            self._named += 1
            self._unserved.add(row := self._row(labels))
            return row
        labels = labels._replace(model=OTHER)
        if labels not in self._rows and len(self._rows) - self._named >= _MOST_OVERFLOW_ROWS:
            labels = labels._replace(upstream=OTHER)
        return self._row(labels)

    def _row(self, labels: Labels) -> Row:
        if labels not in self._rows:
            self._rows[labels] = Row(labels)
        return self._rows[labels]
