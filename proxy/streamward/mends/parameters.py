"""Drops or renames the fields that a provider lacks. One that the client relies on is never dropped."""

from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

from streamward.config.settings import Fields
from streamward.wire.api_fields import ApiFields
from streamward.wire.codec import Codec
from streamward.wire.fields import MISSING, drop, get, put, rename
from streamward.wire.jsonio import Json


class Note(NamedTuple):
    """A field of every message or tool in the top-level field `holder`, or of what those hold."""

    holder: str
    path: str


def configured(data: Json, fields: Fields) -> Json:
    """Apply the `fields` setting of an upstream or a route."""
    for old, new in fields.rename.items():
        data = rename(data, old, new)
    for path in fields.drop:
        data = drop(data, path)
    for path, value in fields.set.items():
        data = data if get(data, path) == value else put(data, path, value)
    return data


def fields_named(data: Json, codec: Codec, keys: tuple[str, ...]) -> Iterator[str | Note]:
    """Yield the fields that may go, of those that an error names.

    `keys` is a path without its indices. Some errors give only its end, and some write it in camel case.
    """
    api = codec.fields
    if len(keys) > 1 and keys[0] in api.holders:
        within = keys[-2] if keys[-2] in api.notes else ""
        yield Note(keys[0], f"{within}.{keys[-1]}".lstrip("."))
        return
    named = f".{'.'.join(keys)}".replace("_", "")
    for path in dict.fromkeys((*data, *api.optional)):
        is_named = f".{path}".replace("_", "").lower().endswith(named) and get(data, path) is not MISSING
        if is_named and (path in api.limit_names or may_drop(data, codec, path)):
            yield path


def may_drop(data: Json, codec: Codec, path: str) -> bool:
    return path in codec.fields.optional or codec.asks_nothing(path, get(data, path))


def drop_fields(data: Json, codec: Codec, fields: Collection[str | Note]) -> Json:
    before, api = data, codec.fields
    for field in fields:
        if isinstance(field, Note):
            data = _drop_note(data, api, field)
        elif field in api.limit_names:
            other = next(name for name in api.limit_names if name != field)
            data = rename(data, field, other) if field in before else data
        elif get(data, field) is not MISSING and may_drop(data, codec, field):
            for path in (field, *_companions(data, codec, field)):
                data = codec.without_field(data, path)
    return data


def _companions(data: Json, codec: Codec, field: str) -> list[str]:
    """Find the fields that would be refused next. Providers name one at a time, and a turn has few tries."""
    api = codec.fields
    if field not in (*api.sampling, *api.effort):
        return []
    neutral = [path for path in api.sampling if get(data, path) == api.defaults.get(path, ...)]
    return [*neutral, *(path for group in api.together if field in group for path in group)]


def _drop_note(data: Json, api: ApiFields, note: Note) -> Json:
    name, is_dropped = note.path.partition(".")[0], False

    def cleaned(node: Any) -> Any:
        nonlocal is_dropped
        if isinstance(node, list):
            return [cleaned(child) for child in node]
        if not isinstance(node, dict):
            return node
        # An SDK's dump of a reply has several nulls, each of which would take a try.
        kept = {key: value for key, value in node.items() if value is not None or key in api.nullable}
        kept = drop(kept, note.path) if name in api.notes else kept
        is_dropped |= get(node, note.path) is not MISSING and get(kept, note.path) is MISSING
        return kept | {key: cleaned(kept[key]) for key in api.nests if key in kept}

    holders = api.holders if name in api.caching else [note.holder]
    changed = {key: cleaned(data[key]) for key in holders if key in data}
    return data | changed if is_dropped else data
