"""Turns with tools in any dialect, and what the official SDKs make of the replies."""

import json
import random

from streamward.demo.script import Reply, body, stream
from streamward.guards.guard import Context
from streamward.guards.lineup import lifter
from streamward.guards.pipeline import Pipeline
from streamward.guards.reply_state import ReplyState
from streamward.guards.tool_calls.gate import ToolGate
from streamward.wire.parts import Finish, Fragment, Frame, Reason, Text
from support.call_texts import ALONE, FAMILIES, SHELL, model_for, random_arguments
from support.simulation import config_of, scattered, simulate
from support.tellers import TELLERS, Said
from support.wire_tools import DIALECT, accumulated, text_and_calls

EDIT = {"type": "object", "properties": {"path": {"type": "string"}, "edits": {"type": "array"}}}
TOOLS = {"shell": SHELL, "edit": EDIT, "clock": {"type": "object", "properties": {}}}
LS = ("shell", {"command": "ls"})


def request_in(dialect, tools=TOOLS, prompt="List the files.", **fields):
    shapes = {
        "chat": lambda name, schema: {"type": "function", "function": {"name": name, "parameters": schema}},
        "messages": lambda name, schema: {"name": name, "input_schema": schema},
        "responses": lambda name, schema: {"type": "function", "name": name, "parameters": schema},
    }
    asked = {"model": "m", "stream": True, "tools": [shapes[dialect](*tool) for tool in tools.items()]}
    messages = [{"role": "user", "content": prompt}]
    own = {"chat": {}, "messages": {"max_tokens": 9999}, "responses": {"store": False}}[dialect]
    return asked | own | {"input" if dialect == "responses" else "messages": messages} | fields


def calling(name, arguments, **fields):
    return Said(calls=((name, arguments if isinstance(arguments, str) else json.dumps(arguments)),), **fields)


def turn(dialect, *replies, request=None, **settings):
    request = request or request_in(dialect)

    def told(said):
        teller = TELLERS[dialect]
        return stream(teller.events(said)) if request["stream"] else body(teller.whole(said))

    scripts = [reply if isinstance(reply, Reply) else told(reply) for reply in replies]
    return simulate(*scripts, request=request, dialect=DIALECT[dialect], **settings)


def final(dialect, result):
    return json.loads(result.wire) if result.wire.startswith(b"{") else accumulated(dialect, result.wire)


def received(dialect, result):
    """The text, and each call's name and arguments."""
    return text_and_calls(dialect, final(dialect, result))


def guarded(pieces, request=None, delivered="", finish=Reason.STOP, is_meant=True):
    """The same of the tool-call guards alone, which is quicker. Also returns their context."""
    data = request or request_in("chat")
    asked = DIALECT["chat" if "messages" in data else "responses"].request(b"", data)
    plan = config_of().plan(asked.model)
    context = Context(asked, plan, plan.targets[0], "turn", ReplyState(), delivered=delivered)
    frames = [Frame.made(Text(piece) if isinstance(piece, str) else piece) for piece in pieces if piece]
    frames.append(Frame.made(Finish(finish, word=finish.value)))
    pipeline = Pipeline([*lifter(context, delivered), ToolGate(context)])
    frames = pipeline.run(context.reply.noted(frames), closing=True)
    frames += pipeline.answer(is_meant) if pipeline.question else []
    parts = [part for frame in frames for part in frame.parts]
    assert not pipeline.faults, pipeline.faults
    calls = []
    for part in parts:
        if isinstance(part, Fragment):
            calls += [[part.name, ""]] if part.name else []
            calls[-1][1] += part.arguments
    return "".join(part.text for part in parts if isinstance(part, Text)), list(map(tuple, calls)), context


def lifted(pieces, *more, **options):
    text, calls, _ = guarded(pieces, *more, **options)
    return text, [(name, json.loads(arguments)) for name, arguments in calls]


def round_trip(family, seed, strings):
    """Writes random calls, and splits them at random. They come back `exact`, stay `text`, or are `wrong`."""
    rng = random.Random(f"{family}{seed}")
    made = {name: random_arguments(rng, strings) for name in ["run", "fs.read-file"][: rng.randint(1, 2)]}
    calls = [(name, arguments) for name, (arguments, _) in made.items()]
    request = request_in("chat", {name: schema for name, (_, schema) in made.items()}, model=model_for(family))
    lead = "" if family in ALONE else rng.choice(["", "I will look.\n\n", "Checking a < b now:", "我来看看。"])
    text = lead + FAMILIES[family](calls) + rng.choice(["", "\n"])
    got = lifted([text], request)
    if lifted(scattered(text, rng, most=rng.choice([2, 30])), request) != got:
        return "wrong"
    # As JSON, since Python takes 1, 1.0 and True for equal.
    return {json.dumps((lead, calls)): "exact", json.dumps((text, [])): "text"}.get(json.dumps(got), "wrong")
