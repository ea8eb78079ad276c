"""Gives strings the types that a schema wants of them."""

from collections.abc import Iterator
from typing import Any

from streamward.guards.tool_calls.arguments import LENIENT
from streamward.guards.tool_calls.schema import Path, examine
from streamward.wire.jsonio import Json

# Chat templates are Jinja, which prints these as Python does.
WORDS = {"True": True, "False": False, "None": None}
_DEEPEST_ENCODING = 3


class Bare(str):
    """A value from markup that does not say its type: `5` may be a number or a string."""

    __slots__ = ()


def unstringified(arguments: Json, schema: Any) -> Json:
    """With each string decoded that the schema rules out, and that holds exactly what it wants."""
    for _ in range(_DEEPEST_ENCODING):
        if not (before := examine(arguments, schema)):
            break
        readings = _readings({path: text for path, text in strings_in(arguments) if path in before.mistyped})
        if not (wanted := _allowed(arguments, readings, schema)):
            break
        arguments = _replaced(arguments, wanted)
    return arguments


def typed(arguments: Json, schema: Any) -> Json | None:
    """With each bare value as the type that the schema wants. None if one of them could be either."""
    bare: dict[Path, str] = {path: text for path, text in strings_in(arguments) if isinstance(text, Bare)}
    if not bare:
        return arguments
    readings, as_text = _readings(bare), examine(arguments, schema)
    if as_text is None:
        return None if readings else arguments
    if any(path[:depth] in as_text.mistyped for path in bare for depth in range(1, len(path))):
        return None  # nested tags do not show whether they are a list or an object
    wanted = _allowed(arguments, readings, schema)
    if wanted is None or wanted.keys() - as_text.mistyped:
        return None
    blanks = [path for path in as_text.mistyped if bare.get(path) == ""]
    for empty in (dict, list) if blanks else ():
        wanted |= _allowed(arguments, dict.fromkeys(blanks, empty()), schema) or {}
    result: Json = _replaced(arguments, wanted)
    return result


def _allowed(arguments: Json, readings: dict[Path, Any], schema: Any) -> dict[Path, Any] | None:
    """The readings whose type the schema takes. None if that cannot be told."""
    if not readings:
        return {}
    findings = examine(_replaced(arguments, readings), schema)
    return findings and {path: value for path, value in readings.items() if path not in findings.mistyped}


def _readings(texts: dict[Path, str]) -> dict[Path, Any]:
    readings = {}
    for path, text in texts.items():
        try:
            value = WORDS[text] if text in WORDS else LENIENT.decode(text)
        except (ValueError, RecursionError):
            continue
        if not isinstance(value, str):
            readings[path] = value
    return readings


def strings_in(value: Any, path: Path = ()) -> Iterator[tuple[Path, str]]:
    if isinstance(value, str):
        yield path, value
    elif isinstance(value, dict | list):
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from strings_in(inner, (*path, key))


def _replaced(value: Any, by: dict[Path, Any], path: Path = ()) -> Any:
    if isinstance(value, dict):
        return {key: _replaced(inner, by, (*path, key)) for key, inner in value.items()}
    if isinstance(value, list):
        return [_replaced(inner, by, (*path, at)) for at, inner in enumerate(value)]
    return by.get(path, value)
