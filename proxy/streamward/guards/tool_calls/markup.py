"""Decides which calls a stretch of markup stands for, given the request. It gives all of them, or none."""

import re
from typing import NamedTuple

from streamward.guards.guard import Context
from streamward.guards.tool_calls.arguments import written
from streamward.guards.tool_calls.copies import is_copied
from streamward.guards.tool_calls.grammar import Reading, State, Written
from streamward.guards.tool_calls.placing import Span
from streamward.guards.tool_calls.scanner import Scanner, scanner_for
from streamward.guards.tool_calls.tools import Tools
from streamward.guards.tool_calls.values import typed
from streamward.wire.conversation import SYSTEM_ROLES
from streamward.wire.parts import Fragment

# A tag that opens a tool's result, such as `<tool_response>` or `[TOOL_RESULTS]`.
_RESULT = re.compile(r"[<\[][^\s<>\[\]]{0,24}(?:response|result|output|observation)s?[^\s<>\[\]]{0,12}[>\]]", re.I)


class Markup(NamedTuple):
    """The calls in the text that a scanner keeps."""

    #: Each is whole, and has no id yet.
    calls: list[Fragment]
    written: list[Written]
    #: The stretches of that text which are no part of them, and more than white space.
    other_text: list[Span]
    #: Some of those stretches lie between the calls.
    is_scattered: bool

    def is_in_system_prompt(self, context: Context) -> bool:
        conversation = context.request.conversation
        prompts = (message.content for message in conversation.messages if message.role in SYSTEM_ROLES)
        return is_copied(self.written, [conversation.system, *prompts])


def markup_kept_by(scanner: Scanner, context: Context, tools: Tools) -> Markup | None:
    """Read the calls in a scanner's kept text. None if any of them cannot be lifted."""
    found, text = scanner.readings(), scanner.text
    readings = _after_reasoning(found, text, context)
    if not readings or any(reading.state is not State.WHOLE for reading in readings):
        return None
    between, tags = _text_between(readings, text), {tag for reading in readings for tag in reading.grammar.tags}
    if any(tag in text[start:end] for start, end in between for tag in tags):
        return None  # a value may have held a closing tag, and gone on after it
    gaps = [text[start:end] for start, end in between if end <= readings[-1].start]
    if any(map(_RESULT.search, gaps)):
        return None  # the model made up a result, and the calls after it rest on that
    given = [(call, reading) for reading in readings for call in reading.calls]
    calls = [call for one, reading in given if (call := _call_for(one, reading, context, tools))]
    if len(calls) < len(given) or (len(calls) > 1 and not tools.allow_several):
        return None
    drafts = [] if readings[0] is found[0] else [(0, readings[0].start)]
    markup = Markup(calls, [one for one, _ in given], drafts + between, bool(gaps))
    messages = context.request.conversation.messages
    read = (message.content for message in messages if message.role not in ("assistant", *SYSTEM_ROLES))
    return None if is_copied(markup.written, read) else markup


def markup_that_ends(text: str, context: Context, tools: Tools) -> Markup | None:
    """Read the calls in a whole text, if they can be lifted and no other text follows them."""
    scanner = scanner_for(context, tools)
    scanner.feed(text)
    markup = markup_kept_by(scanner, context, tools)
    return markup if markup and all(end < scanner.kept for _, end in markup.other_text) else None


def _after_reasoning(readings: list[Reading], text: str, context: Context) -> list[Reading]:
    """Leave out the markup that a closing tag shows to have been a draft in the model's reasoning."""
    closers = [tag.close for tag in context.target.tags if tag.close]
    for start, end in reversed(_text_between(readings, text)):
        if any(closer in text[start:end] for closer in closers):
            return [reading for reading in readings if reading.start >= end]
    return readings


def _text_between(readings: list[Reading], text: str) -> list[Span]:
    """Find the stretches between the readings, and after them, that are more than white space."""
    ends = [*(reading.start for reading in readings[1:]), len(text)]
    return [(one.end, end) for one, end in zip(readings, ends, strict=False) if text[one.end : end].strip()]


def _call_for(call: Written, reading: Reading, context: Context, tools: Tools) -> Fragment | None:
    tool = tools.find(call.name)
    if not (tool and tools.may_lift_to(tool)):
        return None
    if (arguments := typed(call.arguments, check := tools.check_for(tool))) is None:
        return None
    if reading.grammar.rule.models:  # with no markup to vouch for it, it must be right in every way
        findings = check(arguments)
        if context.request.structured or (findings and not findings.fits):
            return None
    return Fragment(None, name=tool.name, arguments=written(arguments))
