"""Repairs arguments that are valid JSON but do not fit their schema, by changing only the values at fault."""

import json
from typing import Any, NamedTuple

from streamward.guards.strings import space_after
from streamward.guards.tool_calls.arguments import LENIENT, with_controls_escaped, written
from streamward.guards.tool_calls.defects import Defect
from streamward.guards.tool_calls.keywords import WORDS
from streamward.guards.tool_calls.schema import Check, Findings, Path
from streamward.guards.tool_calls.values import WRAPPER_KEYS, non_string_in
from streamward.wire.jsonio import as_dict

#: How often arguments may have been encoded or wrapped, one inside the other.
_DEEPEST = 3


class Fitted(NamedTuple):
    """Arguments after any repairs, and how they still differ from their schema."""

    text: str
    value: Any
    findings: Findings | None
    repairs: tuple[Defect, ...] = ()


class _Edit(NamedTuple):
    start: int
    end: int
    text: str
    defect: Defect


def fitted(text: str, value: Any, schema: Any, check: Check, depth: int = _DEEPEST) -> Fitted:
    """Make the repairs that the schema calls for. `value` is what `text` parses to."""
    as_given = Fitted(text, value, findings := check(value))
    if not (findings and depth and isinstance(value, dict)):
        return as_given
    if unwrapped := _unwrapped(as_given, schema, check, depth):
        return unwrapped
    if not findings.mistyped or not (edits := _edits(text, findings.mistyped)):
        return as_given
    after = check(json.loads(_spliced(text, list(edits.values()))))
    if not (allowed := [edit for path, edit in edits.items() if after and path not in after.mistyped]):
        return as_given
    result = fitted(text := _spliced(text, allowed), json.loads(text), schema, check, depth - 1)
    return result._replace(repairs=(*(edit.defect for edit in allowed), *result.repairs))


def _unwrapped(outer: Fitted, schema: Any, check: Check, depth: int) -> Fitted | None:
    """Take the arguments out of `{"arguments": ...}`, if only the inner ones can be the tool's."""
    if len(outer.value) != 1 or (key := next(iter(outer.value))) not in WRAPPER_KEYS:
        return None
    given, declared = outer.value[key], as_dict(schema.get("properties")).keys()
    value = non_string_in(given) if isinstance(given, str) else given
    if not (isinstance(value, dict) and value.keys() <= declared):
        return None
    may_be_meant = key in declared or schema.get("additionalProperties") or not value
    if may_be_meant and outer.findings and outer.findings.fits:
        return None
    text = (
        with_controls_escaped(given)
        if isinstance(given, str)
        else outer.text[slice(*_spans(outer.text, {(key,)})[key,])]
    )
    inner = fitted(text, value, schema, check, depth - 1)
    return inner._replace(repairs=(Defect.WRAPPED, *inner.repairs)) if inner.findings and inner.findings.fits else None


def _edits(text: str, mistyped: frozenset[Path]) -> dict[Path, _Edit]:
    """The other reading of each value that has one: what a string holds, or the text that an object was read from."""
    edits = {}
    for path, (start, end) in _spans(text, set(mistyped - {()})).items():
        value = json.loads(text[start:end])
        if isinstance(value, str) and not isinstance(non_string_in(value), str):
            inner = written(WORDS[value]) if value in WORDS else with_controls_escaped(value)
            edits[path] = _Edit(start, end, inner, Defect.STRINGIFIED)
        elif _is_document(value, path[-1]):
            edits[path] = _Edit(start, end, written(text[start:end]), Defect.OBJECT_FOR_STRING)
    return edits


def _is_document(value: Any, key: str | int) -> bool:
    """Whether it can only be a JSON text that the server parsed. A list of words, or a boxed string, may be meant."""
    if isinstance(value, list):
        return bool(value) and all(_is_document(item, key) for item in value)
    return isinstance(value, dict) and not value.keys() <= {key, "type", "value", "text", "description", "title"}


def _spliced(text: str, edits: list[_Edit]) -> str:
    pieces, done = [], 0
    for edit in sorted(edits):
        pieces += [text[done : edit.start], edit.text]
        done = edit.end
    return "".join([*pieces, text[done:]])


def _spans(text: str, paths: set[Path]) -> dict[Path, tuple[int, int]]:
    """Find where the value at each path starts and ends in a valid JSON text. Those inside another are left out."""
    spans: dict[Path, tuple[int, int]] = {}
    on_the_way = {path[:depth] for path in paths for depth in range(len(path))} - paths

    def end_of(start: int, path: Path) -> int:
        if path not in on_the_way or text[start] not in "[{":
            end = LENIENT.raw_decode(text, start)[1]
            if path in paths:
                spans[path] = start, end
            return end
        at, position = space_after(text, start + 1), 0
        while text[at] not in "]}":
            key: str | int = position
            if text[start] == "{":
                key, at = LENIENT.raw_decode(text, at)
                at = space_after(text, space_after(text, at) + len(":"))
            at, position = space_after(text, end_of(at, (*path, key))), position + 1
            at = space_after(text, at + (text[at] == ","))
        return at + 1

    end_of(space_after(text, 0), ())
    return spans
