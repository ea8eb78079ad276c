"""Plays a saved reply through a real turn, with no network. `replay` and the examples in rule files both use it."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace

from msgspec import structs

from streamward.config.binding import bound_for
from streamward.config.plan import Config, Plan
from streamward.config.settings import Retry
from streamward.config.upstreams import base_url
from streamward.turn.commands import Head, Open
from streamward.turn.memory import Memory
from streamward.turn.report import Report
from streamward.turn.runner import machine_for
from streamward.turn.simulator import Move, Simulator, Status
from streamward.turn.turn import Turn
from streamward.wire.decoder import Decoder
from streamward.wire.dialect import Dialect
from streamward.wire.jsonio import dumps
from streamward.wire.parts import Channel, Finish, Fragment, Part, Text
from streamward.wire.request import Request

_NOWHERE = base_url("https://provider.invalid/v1")
_OK = Status(200, {})


@dataclass(slots=True)
class Answer:
    """What a client makes of a reply."""

    text: str = ""
    reasoning: str = ""
    #: The name and arguments of each tool call.
    calls: dict[tuple[int, int | None], list[str]] = field(default_factory=dict)
    finish: str = ""


def plan_for(config: Config, model: str, provider: str | None = None) -> Plan:
    """Return a model's plan. With `provider`, or with no upstream in the config, its target is a made-up hosted one."""
    return (config if config.endpoints and not provider else bound_for(config, _NOWHERE, provider)).plan(model)


def plain_request(dialect: Dialect, model: str, streamed: bool, reply: bytes = b"") -> Request:
    data = dialect.greeting(model, streamed)
    request = dialect.request(dumps(data), data, dialect.path_behind(reply, model, streamed))
    assert request, dialect.name
    return request


def last_try(plan: Plan) -> Plan:
    """Change a plan to allow no attempt after the first, so that a failure reaches the client."""
    guards = structs.replace(plan.policy.guards, probe=False)
    policy = structs.replace(plan.policy, retry=Retry(attempts=1, total=1), guards=guards, resume="off")
    return replace(plan, policy=policy, targets=plan.targets[:1])


@dataclass(frozen=True, slots=True)
class Playback:
    """A turn that has been played to its end."""

    turn: Turn
    #: The upstream requests, and what the client got. The status is 0 if the client left before any.
    requests: list[Open]
    head: Head
    body: bytes

    @property
    def report(self) -> Report:
        return self.turn.report


def play(dialect: Dialect, request: Request, plan: Plan, chunks: Sequence[bytes], status: Status = _OK) -> Playback:
    """Play a turn in which every attempt gets the same reply."""
    return played(Turn("0" * 16, dialect, request, plan, Memory(), 0), lambda _: [status, *chunks])


def played(turn: Turn, provider: Callable[[Open], Iterable[Move]], client_leaves_at: float = math.inf) -> Playback:
    """Run a turn to its end in simulated time, with `provider` giving the reply to each request."""
    requests = []

    def noted(order: Open) -> Iterable[Move]:
        requests.append(order)
        return provider(order)

    simulator = Simulator(machine_for(turn), noted, turn.report.started)
    simulator.run(client_leaves_at)
    return Playback(turn, requests, simulator.head or Head(0, {}), simulator.body)


def parts_in(dialect: Dialect, request: Request, body: bytes) -> list[Part]:
    """Read the parts of a stream or a JSON reply. JSON that is not this dialect's has none."""
    decoder = Decoder(dialect, request, math.inf, math.inf, 200, {})
    return [part for frame in decoder.feed(body) + decoder.end() for part in frame.parts]


def answer_in(dialect: Dialect, request: Request, body: bytes) -> Answer:
    """Put a reply together as a client would."""
    answer, parts = Answer(), parts_in(dialect, request, body)
    texts = [part for part in parts if isinstance(part, Text) and not part.choice]
    answer.text = "".join(part.text for part in texts if part.channel is Channel.ANSWER)
    answer.reasoning = "".join(part.text for part in texts if part.channel is not Channel.ANSWER)
    for part in parts:
        if isinstance(part, Fragment):
            call = answer.calls.setdefault((part.choice, part.index), [part.name, ""])
            call[1] += part.arguments
        elif isinstance(part, Finish):
            answer.finish = part.word or part.reason.value
    return answer
