"""Keeps the latest incidents, and finds them by id, by their words, or from an error that a user has pasted."""

import heapq
import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice
from typing import NamedTuple

from msgspec import structs

from streamward.observe.account import outline
from streamward.observe.blanking import BLANK
from streamward.observe.catalogue import CALLERS_FAULT, NO_FAULT
from streamward.observe.text import LONGEST_NAME, model_name
from streamward.turn.report import Report
from streamward.wire.jsonio import Json


class Capacity(NamedTuple):
    kept: int
    #: How many of them are listed when nothing is being searched for.
    shown: int


#: Each kind has its own room, so that neither routine repairs nor one confused client push a failure out.
ROOMS = {
    "failure": Capacity(1000, 50),
    "mistake": Capacity(250, 50),
    "recovery": Capacity(500, 20),
    "routine": Capacity(100, 10),
    "refusal": Capacity(100, 5),
    "passed error": Capacity(250, 0),
    "passed": Capacity(1000, 0),
}
QUIET_TURNS_KEPT = 2000
#: The search that finds every turn in which a provider failed, whether or not the client noticed.
PROVIDER_FAILURES = "is:provider-failure"
_MOST_FOUND = 100
_MISTAKES = (*CALLERS_FAULT, "auth", "model_not_found", "format_error")
_WORD = re.compile(r"[^\W_]+")
_SHORTEST_ID = 6
#: A paste that was cut short or reworded fits a message with which it shares this many words in a row.
_SHARED_WORDS = 5
#: What clients say when they give up waiting.
_TIMED_OUT = re.compile(r"timed? ?out", re.I)


class Incidents:
    """The latest incidents of each kind. Of any other turn only the report is kept, so that its id is still known."""

    def __init__(self) -> None:
        self._kept: dict[str, deque[Json]] = {kind: deque(maxlen=room.kept) for kind, room in ROOMS.items()}
        self._count = 0
        #: Reports, each with its trace id and its Unix time.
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

    def refusals_since(self, wall_time: float) -> list[str]:
        """List the codes with which the proxy itself has turned requests down since a Unix time."""
        return sorted({refusal["code"] for refusal in self._kept["refusal"] if refusal["time"] >= wall_time})

    def search(self, query: str, open_ones: Iterable[Json] = ()) -> list[Json]:
        """Find the newest incidents that hold every word of `query`, or else those that it quotes."""
        incidents = [*open_ones, *_merged(self._kept.values())]
        for fits in _tests_for(query):
            if found := list(islice(filter(fits, incidents), _MOST_FOUND)):
                return found
        return []


def _merged(lists: Iterable[Iterable[Json]]) -> Iterable[Json]:
    return heapq.merge(*lists, key=lambda incident: -incident["number"])


def _kind(incident: Json) -> str:
    """Name the room that an incident goes to."""
    if incident["verdict"] == "passed":
        return "passed error" if incident["status"] >= 400 else "passed"
    if incident["verdict"] == "refused":
        return "refusal"
    if incident["error"] in _MISTAKES:
        return "mistake"
    if incident["error"] or incident["guard_faults"] or incident["verdict"] in ("unanswered", "unusable"):
        return "failure"
    return "recovery" if any(attempt["result"] != "ok" for attempt in incident["attempts"]) else "routine"


def _tests_for(query: str) -> Iterator[Callable[[Json], bool]]:
    """Yield the ways in which an incident can fit a query, the surest first."""
    if query == PROVIDER_FAILURES:
        yield _has_provider_failure
        return
    words = _WORD.findall(query.lower())
    yield lambda incident: all(map(_text_of(incident).__contains__, words))
    yield lambda incident: any(len(one) >= _SHORTEST_ID and one in query for one in _ids_of(incident))
    pasted = f" {' '.join(words)} "
    yield lambda incident: any(_is_quoted(message, pasted) for message in _messages_of(incident))
    runs = _runs_in(query)
    yield lambda incident: bool(runs) and any(runs & _runs_in(message) for message in _messages_of(incident))
    if _TIMED_OUT.search(query):
        yield lambda incident: incident["verdict"] == "unanswered"


def _runs_in(text: str) -> set[tuple[str, ...]]:
    words = _WORD.findall(text.lower())
    return {tuple(words[start : start + _SHARED_WORDS]) for start in range(len(words) - _SHARED_WORDS + 1)}


def _has_provider_failure(incident: Json) -> bool:
    """Whether an attempt failed for a reason that was neither the client's nor the proxy's."""
    excused = {*NO_FAULT, *CALLERS_FAULT, "format_error", "open"} | ({incident.get("error")} & {*_MISTAKES})
    return any(one["result"] not in excused and one["origin"] != "proxy" for one in incident["attempts"])


_OF_A_TURN = ("request_id", "trace_id", "verdict", "model", "dialect", "error", "done")
_OF_ANOTHER_REQUEST = ("status", "code", "request", "upstream", "words")
_OF_AN_ATTEMPT = ("upstream", "model", "status", "result", "rule", "provider_request_id", "code", "words", "detail")


def _text_of(incident: Json) -> str:
    values = [_kind(incident), *map(incident.get, _OF_A_TURN + _OF_ANOTHER_REQUEST)]
    for attempt in incident["attempts"]:
        values += [*map(attempt.get, _OF_AN_ATTEMPT), *attempt["call_defects"], *(m["name"] for m in attempt["mends"])]
    return " ".join(map(str, filter(None, values))).lower()


def _ids_of(incident: Json) -> list[str]:
    return [incident.get("trace_id") or "", *(attempt["provider_request_id"] for attempt in incident["attempts"])]


def _messages_of(incident: Json) -> set[str]:
    return {incident.get("words", ""), *(attempt["words"] or attempt["detail"] for attempt in incident["attempts"])}


def _is_quoted(message: str, pasted: str) -> bool:
    """Whether `pasted`, in plain lower-case words, holds all that was not blanked of a message."""
    pieces = [words for piece in message.lower().split(BLANK) if (words := " ".join(_WORD.findall(piece)))]
    return bool(pieces) and all(f" {piece} " in pasted for piece in pieces)
