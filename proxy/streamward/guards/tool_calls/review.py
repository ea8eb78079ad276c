"""Checks one finished call against the request's tools, and repairs what has one reading."""

import json
from dataclasses import dataclass, field
from typing import Any

from streamward.guards.tool_calls.arguments import LENIENT, recovered
from streamward.guards.tool_calls.assembly import Call
from streamward.guards.tool_calls.defects import Defect
from streamward.guards.tool_calls.fitting import fitted
from streamward.guards.tool_calls.tools import Tools, schema_of
from streamward.wire.conversation import Tool
from streamward.wire.jsonio import is_json

_NAMES_LISTED = 100
_EXCERPT = 40


@dataclass(slots=True)
class Review:
    """A call as it should reach the client, and what was wrong with it."""

    name: str
    #: The arguments of each call that it stands for: one, unless several were joined or it is dropped.
    arguments: list[str]
    tool: Tool | None = None
    defects: list[Defect] = field(default_factory=list)
    #: What could not be repaired, in words for the model.
    mistakes: dict[Defect, str] = field(default_factory=dict)

    def add_mistake(self, defect: Defect, words: str) -> None:
        self.defects.append(defect)
        self.mistakes[defect] = words


def reviewed(call: Call, tools: Tools) -> Review:
    """Check a call's name and arguments, and repair them where that is certain."""
    review = Review(call.name, [call.arguments])
    if call.first.freeform and call.name:  # its name may be that of a built-in kind of item, and its text is anything
        return review
    _check_name(review, tools)
    try:
        _check_arguments(review, tools)
    except (ValueError, RecursionError):
        words = f"The arguments of `{review.name}` are not valid JSON{_syntax_error_in(call.arguments)}."
        review.add_mistake(Defect.INVALID_JSON, words)
    return review


def _check_name(review: Review, tools: Tools) -> None:
    tool = review.tool = tools.find(review.name)
    if tool and tool.name != review.name:
        review.name = tool.name
        review.defects.append(Defect.MISNAMED)
    elif not tool and (tools.are_all_known or not review.name):
        offered = f" The tools are: {', '.join(tools.names[:_NAMES_LISTED])}." if tools.names else ""
        review.add_mistake(Defect.UNKNOWN_NAME, f"There is no tool named `{review.name}`.{offered}")


def _check_arguments(review: Review, tools: Tools) -> None:
    """Raises ValueError if they cannot be read."""
    schema, check = schema_of(review.tool), tools.check_for(review.tool)
    readings, repairs = _read(review.arguments[0])
    calls = [fitted(text, value, schema, check) for text, value in readings]
    misfits = [call for call in calls if call.findings and not call.findings.fits]
    if len(calls) > 1 and (misfits or not tools.allow_several):
        raise ValueError("the joined objects may be meant for other tools")
    review.arguments = [call.text for call in calls]
    review.defects += [*repairs, *(repair for call in calls for repair in call.repairs)]
    for call in misfits:
        as_object = call.findings if isinstance(call.value, dict) else check({})
        if as_object and as_object.missing:
            keys = ", ".join(f"`{key}`" for key in as_object.missing[:_NAMES_LISTED])
            review.add_mistake(
                Defect.MISSING_ARGUMENT, f"The call to `{review.name}` lacks required arguments: {keys}."
            )
        else:
            review.defects.append(Defect.MISMATCH)


def _read(text: str) -> tuple[list[tuple[str, Any]], list[Defect]]:
    """Return the text and the value of each call that the arguments stand for, and the repair that this took."""
    if text.strip() in ("", "null"):  # as providers write no arguments
        return [(text, {})], []
    try:
        value = json.loads(text, parse_constant=int)
    except ValueError:
        if found := recovered(text):
            return [(one, json.loads(one)) for one in found[0]], [found[1]]
        raise
    if isinstance(value, str) and is_json(value) and isinstance(inner := json.loads(value), dict):
        return [(value, inner)], [Defect.ENCODED_TWICE]
    return [(text, value)], []


def _syntax_error_in(text: str) -> str:
    try:
        LENIENT.decode(text)
    except json.JSONDecodeError as error:
        return f" ({error.msg}, near: {text[max(error.pos - _EXCERPT, 0) : error.pos + _EXCERPT]})"
    except (ValueError, RecursionError):
        pass
    return ""
