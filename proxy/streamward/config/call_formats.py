"""The `call_formats` section of a rule file: how a family of models writes a tool call as text."""

import re
from typing import Any

from msgspec import field

from streamward.config.settings import Name, Section

#: In a template, a space stands for any white space or none, and `$word` for a slot. All else is literal.
SLOT = re.compile(r"(\$[a-z]+)")
_VALUES = {"$value", "$string", "$json", "$nested"}
_ARGUMENTS = {"$arguments", "$parameters", "$keywords"}


class CallExample(Section, frozen=True):
    """A reply to a request that offers `shell`, with a string `command` and an integer `timeout`."""

    text: str
    #: The arguments of each call that the client must get. None at all means that the text must stay as it is.
    calls: list[dict[str, Any]] = field(default_factory=list)
    answer: str = ""
    model: str = ""


class Wrapper(Section, frozen=True):
    """What may enclose a run of calls. The closer may come without the opener, but not the reverse."""

    open: str = ""
    close: str = ""


class CallFormat(Section, frozen=True):
    """Templates for one family's markup. Where a key lists several, any of them will do."""

    name: Name
    call: list[Name]
    parameter: list[Name] = field(default_factory=list)
    wrappers: list[Wrapper] = field(default_factory=list)
    #: A call counts only inside one of the `wrappers`.
    needs_wrapper: bool = False
    #: A value may stand on lines of its own, and those two line breaks belong to the markup.
    trim: bool = False
    #: Other ways in which a piece of the templates is written.
    spellings: dict[Name, list[str]] = field(default_factory=dict)
    #: It is markup only if it is the whole answer.
    alone: bool = False
    #: It is too like ordinary text, so it counts only for these models, or where the request demands a call.
    models: list[Name] = field(default_factory=list)
    examples: list[CallExample] = field(default_factory=list)

    def __post_init__(self) -> None:
        if not self.call:
            raise ValueError("`call` needs a template")
        if self.needs_wrapper and not any(wrapper.open.strip() for wrapper in self.wrappers):
            raise ValueError("`needs_wrapper` is set, but no wrapper has an `open`")
        for template in self.call:
            slots = _slots(template)
            if slots != ["$object"] and not (len(slots) == 2 and slots[0] == "$name" and slots[1] in _ARGUMENTS):
                raise ValueError(f"`{template}` needs $object, or $name and then one of {_listed(_ARGUMENTS)}")
            if "$parameters" in slots and not self.parameter:
                raise ValueError(f"`{template}` has $parameters, so the format needs `parameter`")
            if template.strip().startswith("$") and not (self.models or any(w.open.strip() for w in self.wrappers)):
                raise ValueError(f"nothing marks the start of `{template}`; give the format `wrappers` or `models`")
        for template in self.parameter:
            slots = _slots(template)
            if not (slots[:1] == ["$key"] and slots[2:] in ([], ["$key"]) and _VALUES.intersection(slots[1:2])):
                raise ValueError(f"`{template}` needs $key and then one of {_listed(_VALUES)}")
            pieces = SLOT.split(template)
            if not (pieces[0].strip() and pieces[pieces.index(slots[1]) + 1].strip()):
                raise ValueError(f"`{template}` needs text at its start, and after its value")


def _slots(template: str) -> list[str]:
    return [slot for slot in SLOT.findall(template) if slot != "$skip"]


def _listed(slots: set[str]) -> str:
    return ", ".join(sorted(slots))
