"""Plays a saved reply through a real turn, with no network. `replay` and the examples in rule files both use it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

from msgspec import structs

from streamward.config.binding import bound_for
from streamward.config.load import base_url
from streamward.config.plan import Config, Plan
from streamward.config.settings import Retry
from streamward.turn.memory import Memory
from streamward.turn.turn import Turn
from streamward.wire import sse
from streamward.wire.dialect import Dialect
from streamward.wire.jsonio import Json, dumps, loads
from streamward.wire.parts import Channel, Finish, Fragment, Part, Text
from streamward.wire.request import Request

_NOWHERE = base_url("https://provider.invalid/v1")


@dataclass(slots=True)
class Answer:
    """What a client makes of a reply."""

    text: str = ""
    reasoning: str = ""
    #: The name and arguments of each tool call.
    calls: dict[tuple[int, int | None], list[str]] = field(default_factory=dict)
    finish: str = ""


def plan_for(config: Config, model: str, provider: str | None = None) -> Plan:
    """With `provider`, or with no upstream in the config, the target is a hosted one that is never called."""
    return (config if config.endpoints and not provider else bound_for(config, _NOWHERE, provider)).plan(model)


def plain_request(dialect: Dialect, model: str, streamed: bool) -> Request:
    prompt = [{"role": "user", "content": "Hello"}]
    data: Json = {"model": model, "stream": streamed, "messages": prompt, "input": prompt, "max_tokens": 10**9}
    request = dialect.request(dumps(data), data)
    assert request, dialect.name
    return request


def last_try(plan: Plan) -> Plan:
    """`plan` with no attempt after the first, so that a failure reaches the client."""
    guards = structs.replace(plan.policy.guards, probe=False)
    policy = structs.replace(plan.policy, retry=Retry(attempts=1, total=1), guards=guards, resume="off")
    return replace(plan, policy=policy, targets=plan.targets[:1])


def play(
    dialect: Dialect,
    request: Request,
    plan: Plan,
    chunks: Iterable[bytes],
    status: int = 200,
    headers: Mapping[str, str] | None = None,
    turn: Turn | None = None,
) -> Turn:
    """One attempt of `turn`, or of a new turn. If the turn then has a `call`, that is what it would try next."""
    turn = turn or Turn("0" * 16, dialect, request, plan, Memory(), 0)
    call = turn.call
    turn.sent(0)
    turn.answered(status, headers or {}, 0)
    for chunk in chunks:
        if turn.call is call:
            turn.received(chunk, 0)
    if turn.call is call:
        turn.closed(None, 0)
    return turn


def parts_in(dialect: Dialect, request: Request, body: bytes) -> list[Part]:
    """Of a stream or a JSON reply. Empty for JSON that is not this dialect's."""
    try:
        reply = loads(body)
        events = (dialect.explode(reply, request) if isinstance(reply, dict) else None) or []
    except ValueError:
        events = sse.EventSplitter().feed(body + b"\n\n")
    return [part for frame in dialect.reader().read(events) for part in frame.parts]


def answer_in(dialect: Dialect, request: Request, body: bytes) -> Answer:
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
