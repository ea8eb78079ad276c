"""What the provider does in each scenario, and what the client must make of it."""

import json
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from clients.roster import COMMAND, IDLE, OUTPUT, TOOL, Client, Seen
from streamward.demo.provider import Received, Script
from streamward.demo.script import HANG, RESET, Reply, Step, error, split, stream
from streamward.wire.seal import OWN_MARK
from support import tellers
from support.models import conversation, obedient
from support.native import GEMINI, OLLAMA, Form
from support.tellers import Said, Teller

TELLERS = tellers.TELLERS | {"ollama": OLLAMA, "gemini": GEMINI}
ANSWER = "The tide turns twice a day because the Moon pulls harder on the near side of the Earth than on the far side."
PART = ANSWER[:72]
THOUGHT = "They ask about tides. Gravity differs across the Earth. Keep it to one sentence."
LEAD_IN, LAST_WORD = "Let me look that up. ", "That is all."
ARGUMENTS = json.dumps({"cmd": COMMAND, "login": False})
CALLS = ((TOOL["name"], ARGUMENTS),)
TAGGED = f"<think>{THOUGHT}</think>"
COMPLAINT = "The tide tables are being rebuilt"
ONE_TURN, TWO_TURNS = ("Why are there two tides a day?",), ("Why are there two tides a day?", "Anything else?")
#: Longer than any client will wait in silence.
LONG = IDLE * 2.0


@dataclass(frozen=True)
class Scenario:
    name: str
    replies: Callable[[Teller], list[Script]]
    text: str
    #: How many requests the provider gets; None where that is the retry policy's business.
    requests: int | None
    reasoning: str = ""
    commands: tuple[str, ...] = ()
    #: A pattern for the error that the client must raise.
    error: str | None = None
    prompts: tuple[str, ...] = ONE_TURN
    #: What the last request's conversation must hold.
    sent_back: tuple[str, ...] = ()
    #: The signature that it must hold too, in the dialects that have one.
    seal: str = ""
    timeouts: dict[str, float] = field(default_factory=dict)
    stored: bool = False

    def suits(self, client: Client) -> bool:
        return not self.stored or (client.dialect == "responses" and client.can_store)

    def faults(self, client: Client, seen: Seen, requests: list[Received]) -> Iterator[str]:
        if not (re.search(self.error, seen.error or "") if self.error else seen.error is None):
            yield f"error: {seen.error!r}, expected {self.error!r}"
        compared = {"commands": (tuple(seen.commands), self.commands)}
        teller = TELLERS[client.dialect]
        paths = {re.sub(r"/v1\w*/models/scripted-\d+", "/v1beta/models/m", request.path) for request in requests}
        compared["paths"] = paths, {teller.path if isinstance(teller, Form) else f"/v1{teller.path}"}
        if client.shows_deltas or not self.error:
            compared["text"] = seen.text, self.text
        if not self.error:
            compared["final text"] = seen.final_text, self.text
            compared["reasoning"] = seen.reasoning, self.reasoning if client.shows_reasoning else ""
        if self.requests:
            compared["requests"] = len(requests), self.requests
        yield from (f"{what}: {got!r}, expected {due!r}" for what, (got, due) in compared.items() if got != due)
        if self.sent_back and requests:
            yield from self._history_faults(client, conversation(requests[-1]))

    def _history_faults(self, client: Client, messages: list[dict]) -> Iterator[str]:
        """A real provider refuses an id or a signature that it did not make."""
        history = json.dumps([message for message in messages if message.get("role") != "developer"])
        # A client may name a stored message instead of sending it.
        by_id = self.stored and {"type": "item_reference", "id": "msg_one"} in messages
        for words in (*self.sent_back, self.seal if client.dialect in ("responses", "messages") else ""):
            if words not in history and not (by_id and words == ANSWER):
                yield f"the provider was not sent {words!r}: {history[-600:]}"
        if found := re.search(rf'.{{,80}}([_"]{OWN_MARK}[_:]|<think>|<last_words>).{{,80}}', history):
            yield f"the provider was sent the proxy's own making: {found[0]}"


def _says(teller: Teller, **said) -> Reply:
    return stream(teller.events(Said(**said)))


def _parted(events: list[bytes], text: str, characters: int) -> tuple[list[bytes], list[bytes]]:
    """The events up to so many characters into `text`, and the rest."""
    first, second = (json.dumps(piece).encode() for piece in split(text)[:2])
    start = next(at for at, event in enumerate(events) if first in event and second in events[at + 1])
    end = start + len(split(text[:characters]))
    return events[:end], events[end:]


def _half_answer(teller: Teller, fault: Step, reasoning: str = "") -> Reply:
    return stream(_parted(teller.events(Said(ANSWER, reasoning)), ANSWER, len(PART))[0], fault)


def _last_word(teller: Teller) -> Reply:
    return _says(teller, text=LAST_WORD, id="last")


def _resumed(fault: Step, reasoning: str = "") -> Callable[[Teller], list[Script]]:
    return lambda teller: [
        _half_answer(teller, fault, reasoning),
        lambda request: _says(teller, text=obedient(ANSWER, request), id="two"),
        _last_word(teller),
    ]


def _cut_thought(teller: Teller) -> list[Script]:
    begun = _parted(teller.events(Said(ANSWER, THOUGHT)), THOUGHT, len(THOUGHT))[0]
    return [stream(begun, RESET), _says(teller, text=ANSWER, id="two"), _last_word(teller)]


def _call(teller: Teller, id: str = "one") -> list[bytes]:
    return teller.events(Said(LEAD_IN, calls=CALLS, id=id))


def _held_call(teller: Teller) -> list[Script]:
    """The provider is never silent for long. The client hears nothing because the proxy holds the call."""
    if isinstance(teller, Form):  # its calls come whole, and are held until the finish
        return [stream(_call(teller)[:-1], LONG, _call(teller)[-1]), _last_word(teller)]
    begun, rest = _parted(_call(teller), ARGUMENTS, 4)
    slow = len(split(ARGUMENTS)) - 1
    return [stream(begun, *([LONG / slow, event] for event in rest[:slow]), rest[slow:]), _last_word(teller)]


def _cut_call(teller: Teller) -> list[Script]:
    begun = _call(teller)[:-1] if isinstance(teller, Form) else _parted(_call(teller), ARGUMENTS, 20)[0]
    return [stream(begun, RESET), stream(_call(teller, "two")), _last_word(teller)]


def _tags(teller: Teller) -> list[Script]:
    return [_says(teller, text=TAGGED + ANSWER), _last_word(teller)]


def _tags_then_call(teller: Teller) -> list[Script]:
    return [_says(teller, text=TAGGED, calls=CALLS), _says(teller, text=LEAD_IN + LAST_WORD, id="last")]


def _opening(teller: Teller, id: str) -> list[bytes]:
    """The event before any output, in the dialects that have one."""
    return [] if isinstance(teller, Form) else teller.events(Said(ANSWER, id=id))[:1]


def _slow_start(opening_events: int) -> Callable[[Teller], list[Script]]:
    return lambda teller: [
        stream(_opening(teller, "lost")[:opening_events], LONG, RESET),
        _says(teller, text=ANSWER),
    ]


def _complaint(teller: Teller) -> bytes:
    return teller.error_event(COMPLAINT, "overloaded_error")


def _early_error(wait: float) -> Callable[[Teller], list[Script]]:
    def replies(teller: Teller) -> list[Script]:
        opening = _opening(teller, "one")
        return [stream(opening, wait, _complaint(teller)), stream(opening, _complaint(teller))]

    return replies


def _final_error(teller: Teller) -> list[Script]:
    return [_half_answer(teller, _complaint(teller)), error(503, COMPLAINT)]


_SEAL = Said(ANSWER, THOUGHT).signature
_TWO_ANSWERS = {"text": ANSWER + LAST_WORD, "prompts": TWO_TURNS, "sent_back": (ANSWER,)}
_ONE_CALL = {"text": LEAD_IN + LAST_WORD, "commands": (COMMAND,), "sent_back": (OUTPUT,)}

SCENARIOS = (
    Scenario("cut", _resumed(RESET, THOUGHT), requests=3, reasoning=THOUGHT, seal=_SEAL, **_TWO_ANSWERS),
    Scenario("cut-thought", _cut_thought, requests=3, reasoning=THOUGHT, **_TWO_ANSWERS),
    Scenario("stall", _resumed(HANG), ANSWER, requests=2, timeouts={"idle": LONG}),
    Scenario("slow-start", _slow_start(1), ANSWER, requests=2, timeouts={"hold": 0.5}),
    Scenario("mute-start", _slow_start(0), ANSWER, requests=2, timeouts={"hold": 0.5}),
    Scenario("held-call", _held_call, requests=2, **_ONE_CALL),
    # The control for stall: it shows that the client's timer is real, and that heartbeats are what it heard.
    Scenario(
        "no-heartbeat", _resumed(HANG), PART, 1, error=r"(?i)time.?out|timed out|idle", timeouts={"heartbeat": 600}
    ),
    Scenario("cut-call", _cut_call, requests=3, **_ONE_CALL),
    Scenario("tags", _tags, requests=2, reasoning=THOUGHT, **_TWO_ANSWERS),
    Scenario("tags-call", _tags_then_call, requests=2, reasoning=THOUGHT, **_ONE_CALL),
    Scenario("error", _final_error, PART, None, error=COMPLAINT),
    Scenario("early-error", _early_error(0.0), "", None, error=COMPLAINT),
    Scenario("late-error", _early_error(2.0), "", None, error=COMPLAINT, timeouts={"hold": 0.5}),
    Scenario("stored-tags", _tags, requests=2, reasoning=THOUGHT, stored=True, **_TWO_ANSWERS),
    Scenario("stored-tags-call", _tags_then_call, requests=2, reasoning=THOUGHT, stored=True, **_ONE_CALL),
    Scenario("stored-call", _held_call, requests=2, stored=True, **_ONE_CALL),
    Scenario("stored-error", _final_error, PART, None, error=COMPLAINT, stored=True),
)
