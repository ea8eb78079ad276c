"""Gives the untyped values of call markup the types that a schema wants of them."""

from collections.abc import Iterator
from typing import Any

from streamward.guards.tool_calls.arguments import LENIENT
from streamward.guards.tool_calls.keywords import WORDS, literal_in
from streamward.guards.tool_calls.schema import Check, Path
from streamward.wire.jsonio import Json

#: Models sometimes put all their arguments under one of these.
WRAPPER_KEYS = ("arguments", "input", "parameters", "properties")


class Bare(str):
    """A value from markup that does not say its type: `5` may be a number or a string."""

    __slots__ = ()


def non_string_in(text: str) -> Any:
    """Return the number, list, object or constant that the text spells, or else the text itself."""
    try:
        value = WORDS[text] if text in WORDS else LENIENT.decode(text)
    except (ValueError, RecursionError):
        return text
    return text if isinstance(value, str) else value


def typed(arguments: Json, check: Check) -> Json | None:
    """Return the arguments with each bare value as the type that the schema wants. None if one could be either."""
    bare = dict(_bare_values(arguments))
    if not bare:
        return arguments
    readings = {path: value for path, text in bare.items() if (value := _other_reading(text)) is not text}
    if (as_text := check(arguments)) is None:
        return None if readings else arguments
    if len(arguments) == 1 and as_text.missing and (key := next(iter(arguments))) in WRAPPER_KEYS:
        return {key: readings.get((key,), arguments[key])}  # the gate unwraps them, or tells the model
    if any(path[:depth] in as_text.mistyped for path in bare for depth in range(1, len(path))):
        return None  # nested tags do not show whether they are a list or an object
    if _allowed(arguments, {path[:1]: "" for path in bare if len(path) > 1}, check):
        return None  # nor whether they are a string's own text
    wanted = _allowed(arguments, readings, check)
    if wanted is None or wanted.keys() - as_text.mistyped:
        return None
    blanks = [path for path in as_text.mistyped if bare.get(path) == ""]
    for empty in (dict, list) if blanks else ():
        wanted |= _allowed(arguments, dict.fromkeys(blanks, empty()), check) or {}
    result: Json = _replaced(arguments, wanted)
    return result


def _other_reading(text: str) -> Any:
    value = non_string_in(text)
    return literal_in(text) if value is text else value


def _allowed(arguments: Json, readings: dict[Path, Any], check: Check) -> dict[Path, Any] | None:
    """Return the readings whose type the schema takes. None if that cannot be told."""
    if not readings:
        return {}
    findings = check(_replaced(arguments, readings))
    return findings and {path: value for path, value in readings.items() if path not in findings.mistyped}


def _bare_values(value: Any, path: Path = ()) -> Iterator[tuple[Path, str]]:
    if isinstance(value, Bare):
        yield path, value
    elif isinstance(value, dict | list):
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _bare_values(inner, (*path, key))


def _replaced(value: Any, by: dict[Path, Any], path: Path = ()) -> Any:
    if path in by:
        return by[path]
    if isinstance(value, dict):
        return {key: _replaced(inner, by, (*path, key)) for key, inner in value.items()}
    if isinstance(value, list):
        return [_replaced(inner, by, (*path, at)) for at, inner in enumerate(value)]
    return value
