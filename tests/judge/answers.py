"""What a model says, in no dialect."""

import json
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


def invent_calls(rng, free_form, count=None):
    calls = []
    for _ in range(count or rng.choice([1, 1, 1, 2, 2, 3])):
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
    #: Its place among the calls of the reply.
    position: int

    @property
    def has_one_reading(self):
        return self.kind not in ("unknown name", "missing argument", "invalid JSON")


def slip(rng, calls, position, must_be_object):
    call = calls[position]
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
    return Slip(kind, call, ways[kind], position)
