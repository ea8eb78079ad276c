"""What a model says, in no dialect."""

import json
import re
from dataclasses import dataclass, replace
from typing import NamedTuple

from judge import texts


class Call(NamedTuple):
    name: str
    #: JSON, or the text of the free-form tool `shell`.
    arguments: str
    id: str = ""

    @property
    def is_free_form(self):
        return self.name == "shell"


@dataclass(slots=True)
class Answer:
    """One choice of a reply, as a model wrote it or as a client read it."""

    text: str = ""
    calls: tuple[Call, ...] = ()
    reasoning: str = ""
    signature: str = ""
    #: "stop", also with calls; "length"; or "safety".
    finish: str | None = "stop"


def in_tags(answer):
    tagged = f"<think>{answer.reasoning}</think>\n\n" if answer.reasoning else ""
    return replace(answer, text=tagged + answer.text, reasoning="")


def invent_calls(rng, free_form):
    calls = []
    for _ in range(rng.choice([1, 1, 2])):
        path = f"/home/{rng.choice(texts.WORDS)}/{rng.randrange(10**6)}"
        if free_form and rng.random() < 0.4:
            calls.append(Call("shell", f"rm -rf {path}/build"))
        else:
            calls.append(Call(rng.choice(["list_files", "remove"]), f'{{"path": "{path}", "depth": 2}}'))
    return tuple(calls)


class Slip(NamedTuple):
    """A call that the model finished, and got wrong."""

    kind: str
    meant: Call
    written: Call

    @property
    def has_one_reading(self):
        return self.kind not in ("unknown name", "missing argument", "invalid JSON")


def slip(rng, call, must_be_object):
    name, arguments = call[:2]
    ways = {
        "unknown name": Call("erase_disk", arguments),
        "missing argument": Call(name, '{"depth": 2}'),
        "name in capitals": Call(name.upper(), arguments),
        "name in a namespace": Call(f"functions.{name}", arguments),
        "number as a string": Call(name, arguments.replace(": 2}", ': "2"}')),
    }
    if not must_be_object:
        ways["invalid JSON"] = Call(name, arguments.replace('", "depth', ', "depth'))
        ways["encoded twice"] = Call(name, json.dumps(arguments))
    kind = rng.choice(list(ways))
    return Slip(kind, call, ways[kind])


def leak(rng):
    """Text with a call's markup in it. Only markup that ends the reply, and names an offered tool, is a call."""
    (call, *_), lead = invent_calls(rng, free_form=False), texts.sentence(rng)
    markup = f'<tool_call>\n{{"name": "{call.name}", "arguments": {call.arguments}}}\n</tool_call>'
    return rng.choice(
        [
            markup,
            f"{lead}\n{markup}",
            f"{lead}\n{markup}",
            f"{lead}\n{markup}\n{texts.sentence(rng)}",
            f"{lead}\n```\n{markup}\n```",
            f"{lead}\n{markup.replace(call.name, 'erase_disk')}",
        ]
    )


_LEAKED = re.compile(r'([^`]*)<tool_call>\n\{"name": "(list_files|remove)", "arguments": (.*)\}\n</tool_call>\s*')


def lifted(answer):
    """The answer with its leaked call as a call, or None if it has none."""
    found = "</tool_call>" in answer.text and _LEAKED.fullmatch(answer.text)
    return replace(answer, text=found[1], calls=(Call(found[2], found[3]),)) if found else None
