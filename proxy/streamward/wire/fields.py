"""Reads and changes the fields of a JSON object by dotted paths. A change makes a copy, or returns what it got."""

from typing import Any

from streamward.wire.jsonio import Json, as_dict

MISSING: Any = object()


def get(data: Json, path: str) -> Any:
    key, _, rest = path.partition(".")
    return get(as_dict(data.get(key)), rest) if rest else data.get(key, MISSING)


def put(data: Json, path: str, value: Any) -> Json:
    key, _, rest = path.partition(".")
    return data | {key: put(as_dict(data.get(key)), rest, value) if rest else value}


def drop(data: Json, path: str) -> Json:
    """Remove a field, and with it any object that this leaves empty."""
    if get(data, path) is MISSING:
        return data
    key, _, rest = path.partition(".")
    if rest and (inner := drop(data[key], rest)):
        return data | {key: inner}
    return without(data, key)


def without(data: Json, *keys: str) -> Json:
    """Return a copy without these keys."""
    return {key: value for key, value in data.items() if key not in keys}


def rename(data: Json, old: str, new: str) -> Json:
    """Move a field. A value that is already under the new name stands."""
    if (value := get(data, old)) is MISSING or old == new:
        return data
    data = drop(data, old)
    return put(data, new, value) if get(data, new) in (MISSING, None) else data


def filled(**fields: Any) -> Json:
    """Return those of the fields that are not blank."""
    return {key: value for key, value in fields.items() if value}
