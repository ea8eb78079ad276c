"""Runs the examples of a call format."""

from streamward.config.call_formats import CallExample
from streamward.config.plan import Plan
from streamward.guards.guard import Context
from streamward.guards.lineup import lifter
from streamward.guards.pipeline import Pipeline
from streamward.guards.reply_state import ReplyState
from streamward.wire.conversation import Conversation, Settings, Tool
from streamward.wire.dialects import DEFAULT
from streamward.wire.jsonio import loads
from streamward.wire.parts import Fragment, Frame, Text

_SCHEMA = {"properties": {"command": {"type": "string"}, "timeout": {"type": "integer"}}, "required": ["command"]}


def call_problem(example: CallExample, plan: Plan) -> str | None:
    """Say what is wrong when the example comes whole, or a character at a time. `plan` is that of its model.

    The model is taken to mean its calls.
    """
    asked = Conversation(tools=(Tool("shell", schema=_SCHEMA),), settings=Settings(model=example.model))
    blank = DEFAULT.request(b"", DEFAULT.greeting(example.model, streamed=False))
    assert blank
    request = blank.with_data(blank.codec.write(asked))
    wanted = example.answer if example.calls else example.text, example.calls
    for pieces in ([example.text], example.text):
        context = Context(request, plan, plan.targets[0], "example", ReplyState())
        pipeline = Pipeline(lifter(context))
        frames = pipeline.run([Frame.made(Text(piece)) for piece in pieces], closing=True)
        frames += pipeline.answer(is_yes=True) if pipeline.question else []
        parts = [part for frame in frames for part in frame.parts]
        answer = "".join(part.text for part in parts if isinstance(part, Text))
        calls = [loads(part.arguments.encode()) for part in parts if isinstance(part, Fragment)]
        if (answer, calls) != wanted:
            return (
                f"the client got answer {answer!r} and calls {calls}, "
                f"but the example says {wanted[0]!r} and {wanted[1]}."
            )
    return None
