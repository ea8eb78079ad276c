"""Each kind of fault: how the provider plays it, and what a client must get with and without the proxy."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain, cycle

from streamward.demo.client import Seen
from streamward.demo.model import carried_on
from streamward.demo.script import DONE, ChatScript, Reply, Step, error
from streamward.wire import sse
from streamward.wire.jsonio import Json, is_json, loads

#: The models are made up. `stage` gives each its route.
LARGE, MINI, PREVIEW, REASONER = "atlas-large", "atlas-mini", "atlas-preview", "sage-reasoner"

_chat = ChatScript()


@dataclass(frozen=True)
class Cue:
    """One request, as the provider gets it."""

    request: Json
    #: Whether this is the turn's first request to any upstream.
    first: bool
    upstream: str
    #: Seconds between events.
    pace: float

    def play(self, *events: Iterable[Step]) -> Reply:
        def steps() -> Iterator[Step]:
            yield _chat.opening()
            for step in chain(*events):
                yield from (self.pace, step)

        return Reply(steps())

    def answer(self, text: str) -> Reply:
        """Answers as a sound model would, also when it is asked to carry on from part of `text`."""
        return self.play(_chat.text(carried_on(text, self.request["messages"])), _chat.ending())


@dataclass(frozen=True)
class Scene:
    title: str
    #: What the proxy does about it.
    remedy: str
    provider: Callable[[Cue], Reply]
    #: Whether a client got what it should: directly, and through the proxy.
    direct: Callable[[Seen], bool]
    proxied: Callable[[Seen], bool]
    #: What is wrong with the direct reply, in a few words.
    harm: str
    #: What the proxied reply is, in a few words.
    result: str = "whole answer"
    model: str = LARGE
    #: Fields of the request, beyond the model and a plain question.
    fields: Json = field(default_factory=dict)


SKY = "The sky is blue because air scatters short wavelengths of light far more strongly than long ones."
TIDES = (
    "Tides come from the Moon's gravity, which pulls the near ocean harder than the far one. "
    "The Earth turns under both bulges, so most coasts see two high tides a day."
)
_TEA = "Warm the pot, add a spoon of leaves for each cup, pour on boiling water, and wait four minutes."
_THOUGHT, _PRODUCT = "17 x 20 is 340, and 17 x 3 is 51.", "17 x 23 = 391."
_ARGUMENTS = '{"path": "notes/plan.md", "text": "Ship on Friday."}'
_OVERFLOW = "This model's maximum context length is 8192 tokens, but the request has 9730."
_LOOP_SIZE = 60_000
_TOOLS = [{"type": "function", "function": {"name": "write_file", "parameters": {"type": "object"}}}]
_READ_ARGUMENTS = '{"path": "plan.md"}'
_READ = {"id": "call_1", "type": "function", "function": {"name": "read_file", "arguments": _READ_ARGUMENTS}}
_READ_TOOL = {"type": "function", "function": {"name": "read_file", "parameters": {"type": "object"}}}
_EIGHT_LAPS = [{"role": "user", "content": "Update my plan."}] + [
    message
    for lap in range(8)
    for message in (
        {"role": "assistant", "content": None, "tool_calls": [_READ | {"id": f"call_{lap}"}]},
        {"role": "tool", "tool_call_id": f"call_{lap}", "content": "No such file."},
    )
]
_PERSON = '{"name": "Ada Lovelace", "born": 1815}'
_INTERRUPTED = [
    {"role": "user", "content": "Read my plan."},
    {"role": "assistant", "content": "", "tool_calls": [_READ]},
    {"role": "user", "content": "Never mind. Why is the sky blue?"},
]


def _whole(text: str) -> Callable[[Seen], bool]:
    return lambda seen: (seen.text, seen.finish, seen.error) == (text, "stop", "")


def _cut(text: str) -> Callable[[Seen], bool]:
    return lambda seen: 0 < len(seen.text) < len(text) and text.startswith(seen.text) and not seen.finish


def _error_in_a_200(cue: Cue) -> Reply:
    limited = sse.encode({"error": {"code": 429, "message": "Rate limit reached. Try again in 200ms."}})
    return cue.play([limited]) if cue.first else cue.answer(SKY)


def _outage(cue: Cue) -> Reply:
    return error(503, "The engine is overloaded.") if cue.upstream == "main" else cue.answer(_TEA)


def _hidden_error(cue: Cue) -> Reply:
    if cue.request.get("stream"):
        return error(500, "Something went wrong.")
    return error(400, _OVERFLOW, "context_length_exceeded")


def _empty(cue: Cue) -> Reply:
    return cue.play([_chat.chunk(finish="stop"), _chat.usage(9, 0)], [DONE]) if cue.first else cue.answer(SKY)


def _cut_short(cue: Cue) -> Reply:
    return cue.play(_chat.text(TIDES[:72])) if cue.first else cue.answer(TIDES)


def _stall(cue: Cue) -> Reply:
    pings: list[Step] = [b": keep-alive\n\n", 0.1]
    return cue.play(_chat.text(_TEA[:52]), cycle(pings)) if cue.first else cue.answer(_TEA)


def _corrupt(cue: Cue) -> Reply:
    garbled = _chat.chunk({"content": SKY[56:60]})[:-30] + b"\n\n"
    if cue.first:
        return cue.play(_chat.text(SKY[:56]), [garbled], _chat.text(SKY[60:]), _chat.ending())
    return cue.answer(SKY)


def _starts_over(cue: Cue) -> Reply:
    other = "Sure! Twice a day the sea rises and falls, and it is mostly the Moon that we have to thank for it."
    return cue.play(_chat.text(TIDES[:72])) if cue.first else cue.play(_chat.text(other, 24), _chat.ending())


def _broken_call(cue: Cue) -> Reply:
    arguments = _ARGUMENTS[:42] if cue.first else _ARGUMENTS
    return cue.play(_chat.call("write_file", arguments), _chat.ending("tool_calls"))


def _whole_call(seen: Seen) -> bool:
    is_right = is_json(seen.arguments) and loads(seen.arguments.encode()) == loads(_ARGUMENTS.encode())
    return is_right and (seen.tool, seen.finish) == ("write_file", "tool_calls")


def _leaked_call(cue: Cue) -> Reply:
    return cue.answer(f'Saving it.\n<tool_call>\n{{"name": "write_file", "arguments": {_ARGUMENTS}}}\n</tool_call>')


def _strict(cue: Cue) -> Reply:
    if any(message["role"] == "tool" for message in cue.request["messages"]):
        return cue.answer(SKY)
    return error(400, "An assistant message with 'tool_calls' must be followed by tool messages.")


def _loop(sentence: str, key: str) -> list[bytes]:
    return [*_chat.text((sentence * _LOOP_SIZE)[:_LOOP_SIZE], 1000, key), *_chat.ending("length")]


def _reasoning_loop(cue: Cue) -> Reply:
    if cue.first:
        return cue.play(_loop("Wait, let me check that again. ", "reasoning_content"))
    return cue.answer(_PRODUCT)


def _stuck(cue: Cue) -> Reply:
    was_asked = cue.request["messages"][-1]["role"] == "user"
    name, arguments = ("write_file", _ARGUMENTS) if was_asked else ("read_file", _READ_ARGUMENTS)
    return cue.play(_chat.call(name, arguments), _chat.ending("tool_calls"))


SCENES = (
    Scene(
        "A healthy answer",
        "Forwarded at once, untouched.",
        lambda cue: cue.answer(SKY),
        direct=_whole(SKY),
        proxied=lambda seen: _whole(SKY)(seen) and not seen.mark,
        harm="",
        result="the same bytes",
    ),
    Scene(
        "A cut in mid-answer",
        "Asked the model to go on, checked the join, and kept the same stream.",
        _cut_short,
        direct=lambda seen: _cut(TIDES)(seen) and not seen.error,
        proxied=_whole(TIDES),
        harm="half an answer, no error",
    ),
    Scene(
        "An error inside a 200",
        "Read it as a rate limit, waited, and tried again unseen.",
        _error_in_a_200,
        direct=lambda seen: "Rate limit" in seen.error,
        proxied=_whole(SKY),
        harm="an error",
    ),
    Scene(
        "An outage",
        "Retried with backoff, then failed over to the spare upstream.",
        _outage,
        direct=lambda seen: "503" in seen.error,
        proxied=_whole(_TEA),
        harm="an error",
        model=PREVIEW,
    ),
    Scene(
        "A vague 500",
        "Asked once without streaming, and passed on what the provider then said.",
        _hidden_error,
        direct=lambda seen: "500" in seen.error,
        proxied=lambda seen: seen.error == f"HTTP 400: {_OVERFLOW}",
        harm="no clue what to fix",
        result="the real error",
    ),
    Scene(
        "A stall behind pings",
        "Pings are no progress, so the spare was started too, and it finished the sentence first.",
        _stall,
        direct=lambda seen: seen.hung,
        proxied=_whole(_TEA),
        harm="hangs",
        model=MINI,
    ),
    Scene(
        "A corrupt event",
        "Resumed from the last sound event, so that no text went missing.",
        _corrupt,
        direct=lambda seen: _cut(SKY)(seen) and bool(seen.error),
        proxied=_whole(SKY),
        harm="a parse error",
    ),
    Scene(
        "An empty reply",
        "Tried once more before anything was sent.",
        _empty,
        direct=_whole(""),
        proxied=_whole(SKY),
        harm="no answer, no error",
    ),
    Scene(
        "Half a tool call",
        "Held the call back, saw that it was broken, and showed the model its mistake.",
        _broken_call,
        direct=lambda seen: seen.has_broken_call,
        proxied=_whole_call,
        harm="broken arguments",
        result="whole call",
        fields={"tools": _TOOLS},
    ),
    Scene(
        "A tool call left as text",
        "The model was asked whether it meant the markup, and said yes, so it became a real call.",
        _leaked_call,
        direct=lambda seen: "<tool_call>" in seen.text and not seen.tool,
        proxied=lambda seen: _whole_call(seen) and "<" not in seen.text,
        harm="markup, and no call",
        result="a real call",
        fields={"tools": _TOOLS},
    ),
    Scene(
        "A dead conversation",
        "An interrupted call had no result. Added one that says that its outcome is unknown.",
        _strict,
        direct=lambda seen: "400" in seen.error,
        proxied=_whole(SKY),
        harm="refused on every turn",
        fields={"messages": _INTERRUPTED},
    ),
    Scene(
        "Leaked think tags",
        "Moved the thoughts to reasoning_content as they streamed.",
        lambda cue: cue.answer(f"<think>{_THOUGHT}</think>{_PRODUCT}"),
        direct=lambda seen: "<think>" in seen.text,
        proxied=lambda seen: _whole(_PRODUCT)(seen) and seen.reasoning == _THOUGHT,
        harm="thoughts in the answer",
        result="thoughts kept apart",
        model=REASONER,
    ),
    Scene(
        "A loop in the reasoning",
        "Hung up on the loop, and asked again.",
        _reasoning_loop,
        direct=lambda seen: len(seen.reasoning) == _LOOP_SIZE and not seen.text,
        proxied=lambda seen: _whole(_PRODUCT)(seen) and len(seen.reasoning) < _LOOP_SIZE / 10,
        harm="no answer, tokens spent",
        model=REASONER,
    ),
    Scene(
        "A loop in the answer",
        "Held the repeats back, hung up on the provider, and said why.",
        lambda cue: cue.play(_loop("I hope that this helps! ", "content")),
        direct=lambda seen: len(seen.text) == _LOOP_SIZE,
        proxied=lambda seen: "repeat" in seen.error and len(seen.text) < _LOOP_SIZE / 10,
        harm="a flood of repeats",
        result="cut early, and told",
    ),
    Scene(
        "JSON in a fence",
        "The request demanded JSON, so only the one valid value went out.",
        lambda cue: cue.answer(f"Here you are:\n```json\n{_PERSON}\n```"),
        direct=lambda seen: _PERSON in seen.text and not is_json(seen.text),
        proxied=_whole(_PERSON),
        harm="JSON that does not parse",
        result="valid JSON",
        fields={"response_format": {"type": "json_object"}},
    ),
    Scene(
        "An agent going in circles",
        "The same call had failed eight times. Held the ninth, and asked the model whether it helps.",
        _stuck,
        direct=lambda seen: seen.tool == "read_file",
        proxied=_whole_call,
        harm="the same call again",
        result="a different call",
        fields={"messages": _EIGHT_LAPS, "tools": [*_TOOLS, _READ_TOOL]},
    ),
    Scene(
        "A cut beyond mending",
        "Each new attempt started over in other words, so none was joined on.",
        _starts_over,
        direct=lambda seen: _cut(TIDES)(seen) and not seen.error,
        proxied=lambda seen: _cut(TIDES)(seen) and bool(seen.error),
        harm="half an answer, no error",
        result="a truthful error",
    ),
)
