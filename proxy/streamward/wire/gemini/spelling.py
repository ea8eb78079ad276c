"""Google's other spellings: snake case, one item in place of a list, numbers for enums, and a schema of its own."""

import re
from functools import cache
from typing import Any

from streamward.wire.jsonio import Json, as_dicts, as_str

_CAPITAL = re.compile(r"[A-Z]")
_COUNTS = ("minItems", "maxItems", "minLength", "maxLength", "minProperties", "maxProperties")
_DEEPEST = 64
_TYPES = ("TYPE_UNSPECIFIED", "STRING", "NUMBER", "INTEGER", "BOOLEAN", "ARRAY", "OBJECT", "NULL")


@cache
def snake(name: str) -> str:
    return _CAPITAL.sub(lambda capital: f"_{capital[0].lower()}", name)


def key_of(data: Json, name: str) -> str:
    """Returns the spelling of a field's name that this object uses."""
    return snake(name) if name not in data and snake(name) in data else name


def field(data: Json, name: str) -> Any:
    return data.get(key_of(data, name))


def enum_name(value: object, names: tuple[str, ...], later: str = "") -> str:
    """Returns the name of an enum's value, which Google's generated clients send and ask for as a number.

    `names` are in the order of their numbers, and `later` stands for any number beyond them.
    """
    if type(value) is int:
        return names[value] if 0 <= value < len(names) else later
    return as_str(value)


def listed(value: object) -> list[Json]:
    return [value] if isinstance(value, dict) else as_dicts(value)


def as_json_schema(schema: Any, depth: int = _DEEPEST) -> Any:
    """Converts Google's subset of OpenAPI, with its capitals, `nullable` and counts in strings, to JSON Schema."""
    if not isinstance(schema, dict) or not depth:
        return schema
    spelt = {snake(name): name for name in (*_COUNTS, "anyOf", "propertyOrdering", "additionalProperties")}
    converted = {spelt.get(key, key): value for key, value in schema.items() if value is not None or key == "default"}
    converted.pop("propertyOrdering", None)
    for key, value in converted.items():
        if key == "type" and isinstance(value, str | int):
            converted[key] = enum_name(value, _TYPES, _TYPES[0]).lower()
        elif key == "items":
            converted[key] = as_json_schema(value, depth - 1)
        elif key == "anyOf" and isinstance(value, list):
            converted[key] = [as_json_schema(one, depth - 1) for one in value]
        elif key == "properties" and isinstance(value, dict):
            converted[key] = {name: as_json_schema(one, depth - 1) for name, one in value.items()}
        elif key in _COUNTS and isinstance(value, str) and value.isascii() and value.isdigit():
            converted[key] = int(value[:18])
    if converted.get("type") == "type_unspecified":
        del converted["type"]
    if converted.get("type") in ("integer", "number"):  # Google lists the numbers of an enum as strings
        converted.pop("enum", None)
    if converted.pop("nullable", None):
        return {"anyOf": [converted, {"type": "null"}]}
    return converted
