"""Drops or renames the fields that a provider lacks. One that the client relies on is never dropped."""

import re
from collections.abc import Collection, Iterator
from difflib import get_close_matches
from itertools import islice
from operator import is_
from typing import Any, NamedTuple

from streamward.config.settings import Fields
from streamward.mends.caching import is_malformed
from streamward.wire.api_fields import ApiFields
from streamward.wire.codec import Codec
from streamward.wire.fields import MISSING, drop, get, put, rename, without
from streamward.wire.jsonio import Json, as_dict, dumps

LEVELS = ("none", "minimal", "low", "medium", "high", "xhigh", "max")
_KINDS_OF_THINKING = ("enabled", "adaptive", "disabled", "between_tools", "auto")
#: A field with such a name may protect the caller, or choose what the model is or reads.
_SOUNDS_RELIED_ON = re.compile(
    "safe|guard|moderat|filter|polic|privac|retention|region|secur|auth|key|sign"
    "|salt|tenant|isolat|zdr|redact|pii|anonym|consent|no.?log|logging|train|dry.?run|lora|adapter|cached"
)
#: An unknown field that is longer, or has a space in it, may be something said to the model.
_LONGEST_UNKNOWN = 200


class Note(NamedTuple):
    """A field of every message or tool in the top-level field `holder`, or of what those hold.

    An empty path stands for the nulls, and for what SDKs add when they turn a reply into a message.
    """

    holder: str
    path: str
    #: It is none of the API's notes, so it goes only where it holds no text.
    is_foreign: bool = False


class Setting(NamedTuple):
    """A field that was refused for its value, and so goes only where it has that value."""

    path: str
    digest: int

    @classmethod
    def of(cls, data: Json, path: str) -> "Setting":
        return cls(path, hash(repr(get(data, path))))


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
    named = folded(f".{'.'.join(keys)}")
    for path in dict.fromkeys((*data, *api.optional, ".".join(keys))):
        if folded(f".{path}").endswith(named) and (path in api.limit_names or may_drop(data, codec, path)):
            yield path


def folded(name: str) -> str:
    return name.replace("_", "").lower()


def is_wordless(value: Any) -> bool:
    """Whether a value holds no text at any depth, and so says nothing to the model."""
    inner = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return not isinstance(value, str) and all(map(is_wordless, inner))


def may_drop(data: Json, codec: Codec, path: str) -> bool:
    """Whether the request has a field, and can do without it. A developer's own mistake stays, for them to see."""
    api, value = codec.fields, get(data, path)
    if value is MISSING:
        return False
    if codec.asks_nothing(path, value):
        return True
    if path in api.restricting:
        return value in api.restricting[path]
    if path in api.sampling:
        return type(value) in (int, float) and api.sampling[path][0] <= value <= api.sampling[path][1]
    if path not in api.optional:
        if as_dict(value) and all(f"{path}.{key}" in api.optional for key in value):
            return all(may_drop(data, codec, f"{path}.{key}") for key in value)
        return not _is_misspelt(codec, path) and _is_anothers(codec, path, value)
    valid = {"effort": LEVELS, "verbosity": LEVELS, "thinking": _KINDS_OF_THINKING}
    levels = [(one, valid[name]) for name in valid for one in codec.setting_paths.get(name, ())]
    return not (
        any(get(data, one) not in (*ok, MISSING, None) for one, ok in levels if f"{one}.".startswith(f"{path}."))
        or any(_is_misspelt(codec, f"{path}.{key}") for key in islice(as_dict(value), 100))
    )


def _defined(codec: Codec) -> list[str]:
    api = codec.fields
    return [
        *api.known,
        *api.routing,
        *api.optional,
        *(path for paths in codec.setting_paths.values() for path in paths),
    ]


def _is_misspelt(codec: Codec, path: str) -> bool:
    """Whether a field is not defined, and is much like one that is."""
    (parent, _, name), defined = path.rpartition("."), _defined(codec)
    siblings = [folded(one.rpartition(".")[2]) for one in defined if one.startswith(parent and f"{parent}.")]
    spelling = folded(name[:_LONGEST_UNKNOWN])
    is_near = get_close_matches(spelling, siblings, cutoff=0.8) or any(one.startswith(spelling) for one in siblings)
    return path not in defined and bool(is_near)


def _is_anothers(codec: Codec, path: str, value: Any) -> bool:
    """Whether a field that no known API defines looks like some other server's switch, and like nothing relied on."""
    api, (parent, _, name) = codec.fields, path.rpartition(".")
    if not api.known or path in _defined(codec) or (parent and parent not in api.optional):
        return False
    written = dumps(value)
    if b" " in written or len(written) > _LONGEST_UNKNOWN or _SOUNDS_RELIED_ON.search(name.lower()):
        return False
    relied_on = {word for one in api.known for word in _words(one)}
    return bool(parent) or relied_on.isdisjoint(_words(name))


def _words(name: str) -> list[str]:
    return [word.lower() for word in re.findall("[A-Za-z][a-z]*", name)]


def drop_fields(data: Json, codec: Codec, fields: Collection[str | Note | Setting]) -> Json:
    before, api = data, codec.fields
    for field in fields:
        if isinstance(field, Note):
            data = _drop_note(data, api, field)
        elif isinstance(field, Setting):
            data = drop_fields(data, codec, [field.path]) if field == Setting.of(data, field.path) else data
        elif field in api.limit_names:
            other = next(name for name in api.limit_names if name != field)
            data = rename(data, field, other) if field in before else data
        elif may_drop(data, codec, field):
            for path in (field, *_companions(data, codec, field)):
                data = codec.without_field(data, path)
    return data


def names_of_dropped(before: Json, after: Json, api: ApiFields) -> list[str]:
    """Name the settings that a request has lost, as far as the API defines them. Any other name may be private."""
    paths = dict.fromkeys((*api.optional, *api.limit_names, *api.defaults))
    return [path for path in paths if get(before, path) is not MISSING and get(after, path) is MISSING]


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
            children = [cleaned(child) for child in node]
            return node if all(map(is_, children, node)) else children
        if not isinstance(node, dict):
            return node
        # An SDK's dump of a reply has several nulls, each of which would take a try.
        kept = {key: value for key, value in node.items() if value is not None or key in api.nullable}
        if not name:
            kept = without(kept, *api.litter)
        elif name in api.notes or (note.is_foreign and is_wordless(get(kept, note.path))):
            kept = kept if name in api.caching and is_malformed(kept.get(name)) else drop(kept, note.path)
        is_same = kept == node
        is_dropped |= get(node, note.path) is not get(kept, note.path) if name else not is_same
        kept = node if is_same else kept
        inner = {key: new for key in api.nests if key in kept and (new := cleaned(kept[key])) is not kept[key]}
        return kept | inner if inner else kept

    holders = api.holders if name in api.caching else [note.holder]
    changed = {key: cleaned(data[key]) for key in holders if key in data}
    return data | changed if is_dropped else data
