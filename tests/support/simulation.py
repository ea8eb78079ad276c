"""Runs a turn with no sockets and no clock: scripted replies in, what the client would get out."""

import itertools
import json
import math
import random
import tempfile
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path

from streamward.config.load import load
from streamward.demo.provider import Received, answer_to_proof, answer_to_question, is_call_question
from streamward.demo.script import HANG, RESET, ChatScript, Reply
from streamward.turn.memory import Memory
from streamward.turn.resume.proof import is_proof_request
from streamward.turn.runner import machine_for
from streamward.turn.simulator import Simulator, Status
from streamward.turn.turn import Turn
from streamward.wire.chat import CHAT
from streamward.wire.failure import ErrorClass, Failure, Origin

SHARED = Path(__file__).parents[3] / "shared"
HOSTED = "https://provider.example/v1"
chat = ChatScript()
_BROKE = Failure("The connection broke.", ErrorClass.TRANSPORT)


def ask(content="Hello", **fields):
    return {"model": "m", "stream": True, "messages": [{"role": "user", "content": content}]} | fields


def config_of(url=HOSTED, provider=None, **settings):
    main = {"url": url} | ({"provider": provider} if provider else {})
    return _config(json.dumps({"upstreams": {"main": main}} | settings))


@cache
def _config(text):
    with tempfile.TemporaryDirectory() as folder:
        (file := Path(folder) / "config.yaml").write_text(text)
        return load(file, environ={"SPARE_KEY": "spare-key"})


def scattered(data, rng: random.Random, most=400):
    """`data` in pieces of random size."""
    pieces, start = [], 0
    while start < len(data):
        size = rng.randint(1, most)
        pieces.append(data[start : start + size])
        start += size
    return pieces


def payloads(wire: bytes):
    """The JSON of each event, read without the proxy's own parser."""
    lines = wire.replace(b"\r\n", b"\n").split(b"\n")
    data = [line[5:].strip() for line in lines if line.startswith(b"data:")]
    return [json.loads(item) for item in data if item != b"[DONE]"]


@dataclass
class Result:
    turn: Turn
    requests: list[Received] = field(default_factory=list)
    upstreams: list[str] = field(default_factory=list)
    proofs: list[Received] = field(default_factory=list)
    questions: list[Received] = field(default_factory=list)
    simulator: Simulator | None = None

    @property
    def now(self):
        return self.simulator.now

    @property
    def writes(self):
        """Each write to the client, with its time."""
        return self.simulator.writes

    @property
    def committed_at(self):
        return self.simulator.committed_at

    @property
    def head(self):
        return self.simulator.head

    @property
    def status(self):
        return self.head.status

    @property
    def headers(self):
        return {**self.head.upstream_headers, **self.head.own_headers}

    @property
    def wire(self):
        return self.simulator.body

    @cached_property
    def events(self):
        return payloads(self.wire) if self.head.is_stream else [json.loads(self.wire)]

    @property
    def error(self):
        return self.events[-1].get("error")

    @property
    def mark(self):
        return self.events[-1].get("streamward")

    def deltas(self, index=0):
        choices = [choice for event in self.events for choice in event.get("choices", []) if choice["index"] == index]
        return [choice.get("delta") or choice.get("message") or {} for choice in choices]

    def joined(self, key, index=0):
        return "".join(delta[key] for delta in self.deltas(index) if isinstance(delta.get(key), str))

    @property
    def text(self):
        return self.joined("content")

    @property
    def reasoning(self):
        return self.joined("reasoning_content")

    @property
    def finishes(self):
        return [c["finish_reason"] for event in self.events for c in event.get("choices", []) if c.get("finish_reason")]

    @property
    def calls(self):
        """(id, name, arguments) of each call, joined as the SDKs join them."""
        calls = {}
        for delta in self.deltas():
            for position, fragment in enumerate(delta.get("tool_calls") or []):
                call, function = calls.setdefault(fragment.get("index", position), ["", "", ""]), fragment["function"]
                for slot, piece in enumerate((fragment.get("id"), function.get("name"), function.get("arguments"))):
                    call[slot] += piece or ""
        assert list(calls) == list(range(len(calls)))
        return [tuple(call) for call in calls.values()]


def simulate(
    *replies,
    request=None,
    config=None,
    memory=None,
    dialect=CHAT,
    start=0.0,
    honours_prefill=False,
    meant_call="YES",
    leaves_at=math.inf,
    headers=None,
    path="",
    **settings,
):
    """Each upstream request takes the next reply; the last one stays. A reply may be a function of the request.

    A proof request takes none, and is listed apart. `honours_prefill` answers it, and may be a function of the
    upstream's name. So is the question about a call in the text, which `meant_call` answers unless it is None.
    """
    request = request or ask()
    asked = dialect.request(json.dumps(request).encode(), request, path)
    asked.headers = headers or {}
    plan = (config or config_of(**settings)).plan(asked.model)
    result = Result(Turn("0123456789abcdef", dialect, asked, plan, memory or Memory(), start))
    scripts = itertools.chain(replies, itertools.repeat(replies[-1]))

    def provider(order):
        received = Received(
            "POST", order.base_path or (path and order.path), order.header_changes, order.body, result.now
        )
        upstream, spoken = order.target.endpoint.name, order.path if order.dialect else path or dialect.path
        if is_proof_request(order.body):
            result.proofs.append(received)
            return moves(
                answer_to_proof(spoken, honours_prefill(upstream) if callable(honours_prefill) else honours_prefill)
            )
        if meant_call and is_call_question(order.body):
            result.questions.append(received)
            return moves(answer_to_question(spoken, meant_call))
        result.requests.append(received)
        result.upstreams.append(upstream)
        assert len(result.requests) < 30
        script = next(scripts)
        return moves(script(received) if callable(script) else script)

    result.simulator = Simulator(machine_for(result.turn), provider, start)
    result.simulator.run(leaves_at)
    assert not result.simulator.replies, "an upstream request runs on"
    faults = result.turn.report.guard_faults
    if faults and not getattr(replies[0], "breaks_a_guard", False):
        raise AssertionError(faults) from faults[0][1]
    return result


def moves(reply: Reply | None):
    """None is a connection that is refused."""
    if reply is None:
        yield Failure("Cannot connect.", ErrorClass.TRANSPORT, origin=Origin.CONNECT, rule="connect")
        return
    if reply.delay:
        yield reply.delay
    yield Status(reply.status, reply.headers)
    for step in reply.steps:
        yield _BROKE if step is RESET else 1e6 if step is HANG else step
