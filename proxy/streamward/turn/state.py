"""Every state of a turn's client and of its attempts, and every transition. docs/architecture.md draws them."""

from enum import Enum, IntEnum, auto
from typing import TypeVar


class ClientState(IntEnum):
    """How far the client's reply has come. The states are in order, and a reply never goes back."""

    #: Nothing is sent, so a failure can still be an HTTP status.
    WAITING = auto()
    #: The 200 is out, and heartbeats. A new attempt can still start afresh.
    COMMITTED = auto()
    #: The client has the id of a reply, though no output.
    OPENED = auto()
    #: The client has output, which a new attempt must carry on.
    ANSWERING = auto()
    #: The client has something that no other attempt can carry on from, such as part of a live tool call.
    BOUND = auto()
    FINISHED = auto()


class AttemptState(IntEnum):
    #: It waits out a backoff.
    SCHEDULED = len(ClientState) + 1
    OPEN = auto()
    #: It is past its soft deadline, and stays open while other attempts race it.
    STALLED = auto()
    #: Its reply is whole and its connection is closed. A guard waits for the model's answer to a question.
    ASKING = auto()
    CLOSED = auto()


WAITING, COMMITTED, OPENED, ANSWERING, BOUND, FINISHED = ClientState
SCHEDULED, OPEN, STALLED, ASKING, CLOSED = AttemptState

State = TypeVar("State", ClientState, AttemptState)

_NEXT: dict[Enum, set[Enum]] = {
    WAITING: {COMMITTED, FINISHED},
    COMMITTED: {OPENED, ANSWERING, FINISHED},
    OPENED: {ANSWERING, FINISHED},
    ANSWERING: {BOUND, FINISHED},
    BOUND: {FINISHED},
    FINISHED: set(),
    SCHEDULED: {OPEN, CLOSED},
    OPEN: {STALLED, ASKING, CLOSED},
    STALLED: {OPEN, CLOSED},
    ASKING: {CLOSED},
    CLOSED: set(),
}


def moved(state: State, to: State) -> State:
    """Return `to`, or raise if the table does not allow that transition."""
    if to not in _NEXT[state]:
        raise RuntimeError(f"{state} cannot become {to}")
    return to
