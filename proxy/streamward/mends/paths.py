"""Fields of a request by their dotted paths. Each change makes a copy, or gives back what it got."""

from typing import Any

from streamward.config.settings import Fields
from streamward.wire.jsonio import Json, as_dict

MISSING: Any = object()


def get(data: Json, path: str) -> Any:
    key, _, rest = path.partition(".")
    return get(as_dict(data.get(key)), rest) if rest else data.get(key, MISSING)


def put(data: Json, path: str, value: Any) -> Json:
    key, _, rest = path.partition(".")
    return data | {key: put(as_dict(data.get(key)), rest, value) if rest else value}


def drop(data: Json, path: str) -> Json:
    """An object that is left empty goes too."""
    if get(data, path) is MISSING:
        return data
    key, _, rest = path.partition(".")
    if rest and (inner := drop(data[key], rest)):
        return data | {key: inner}
    return without(data, key)


def without(data: Json, *keys: str) -> Json:
    """Always a copy."""
    return {key: value for key, value in data.items() if key not in keys}


def rename(data: Json, old: str, new: str) -> Json:
    """A value that is already under the new name stands."""
    if (value := get(data, old)) is MISSING or old == new:
        return data
    data = drop(data, old)
    return put(data, new, value) if get(data, new) in (MISSING, None) else data


def configured(data: Json, fields: Fields) -> Json:
    for old, new in fields.rename.items():
        data = rename(data, old, new)
    for path in fields.drop:
        data = drop(data, path)
    for path, value in fields.set.items():
        data = data if get(data, path) == value else put(data, path, value)
    return data
