"""The latest incidents, to be found by id or by any word in them."""

import heapq
from collections import deque
from collections.abc import Iterable
from itertools import chain, islice
from typing import NamedTuple

from msgspec import structs

from streamward.observe.account import outline
from streamward.observe.catalogue import CALLERS_FAULT
from streamward.observe.text import LONGEST_NAME, model_name
from streamward.turn.report import Report
from streamward.wire.jsonio import Json


class Capacity(NamedTuple):
    kept: int
    #: When nothing is being searched for.
    shown: int


#: Each kind has its own room, so that neither routine repairs nor one confused client push a failure out.
ROOMS = {
    "failure": Capacity(1000, 50),
    "mistake": Capacity(250, 50),
    "recovery": Capacity(500, 20),
    "routine": Capacity(100, 10),
    "refusal": Capacity(100, 5),
}
QUIET_TURNS_KEPT = 2000
_MOST_FOUND = 100
_MISTAKES = (*CALLERS_FAULT, "auth", "model_not_found", "format_error")


class Incidents:
    """Of a turn that was no incident only the report is kept, so that its id is still known."""

    def __init__(self) -> None:
        self._kept: dict[str, deque[Json]] = {kind: deque(maxlen=room.kept) for kind, room in ROOMS.items()}
        self._count = 0
        #: Each with its trace id and its Unix time.
        self._quiet: deque[tuple[Report, str | None, float]] = deque(maxlen=QUIET_TURNS_KEPT)

    def add(self, incident: Json, wall_time: float) -> None:
        self._count += 1
        self._kept[_kind(incident)].appendleft(incident | {"number": self._count, "time": wall_time})

    def add_quiet(self, report: Report, trace_id: str | None, wall_time: float) -> None:
        if len(report.model) > LONGEST_NAME:  # it can be as long as a request
            report = structs.replace(report, model=model_name(report.model))
        self._quiet.append((report, trace_id, wall_time))

    def find(self, request_id: str) -> Json | None:
        if incident := next((one for one in chain(*self._kept.values()) if one["request_id"] == request_id), None):
            return incident
        quiet = (entry for entry in self._quiet if entry[0].id == request_id)
        return next((outline(report, trace_id) | {"time": time} for report, trace_id, time in quiet), None)

    def newest_first(self) -> list[Json]:
        return list(_merged(islice(kept, ROOMS[kind].shown) for kind, kept in self._kept.items()))

    def search(self, query: str) -> list[Json]:
        """The newest of those that hold every word."""
        words = _plain(query).split()
        texts = ((incident, _text_of(incident)) for incident in _merged(self._kept.values()))
        return list(islice((one for one, text in texts if all(word in text for word in words)), _MOST_FOUND))


def _merged(lists: Iterable[Iterable[Json]]) -> Iterable[Json]:
    return heapq.merge(*lists, key=lambda incident: -incident["number"])


def _kind(incident: Json) -> str:
    if incident["verdict"] == "refused":
        return "refusal"
    if incident["error"] in _MISTAKES:
        return "mistake"
    if incident["error"] or incident["guard_faults"] or incident["verdict"] == "unanswered":
        return "failure"
    return "recovery" if any(attempt["result"] != "ok" for attempt in incident["attempts"]) else "routine"


_OF_A_TURN = ("request_id", "trace_id", "verdict", "model", "dialect", "error", "done", "status", "code")
_OF_AN_ATTEMPT = ("upstream", "model", "status", "result", "rule", "provider_request_id", "code", "words", "detail")


def _text_of(incident: Json) -> str:
    values = [_kind(incident), *map(incident.get, _OF_A_TURN)]
    for attempt in incident["attempts"]:
        values += [*map(attempt.get, _OF_AN_ATTEMPT), *attempt["call_defects"], *(m["name"] for m in attempt["mends"])]
    return _plain(" ".join(map(str, filter(None, values))))


def _plain(text: str) -> str:
    return text.lower().replace("_", " ")
