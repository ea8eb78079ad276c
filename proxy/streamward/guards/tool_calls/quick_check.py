"""Passes a value that plainly fits its schema, by decoding it as a msgspec type that is made from the schema.

The type is never looser than the schema, and may be stricter. So a value that it refuses still needs the full check,
and so does every value of a schema that no type can stand for.
"""

from functools import reduce
from operator import or_
from typing import Annotated, Any, Literal

from msgspec import DecodeError, Meta, defstruct
from msgspec.json import Decoder

from streamward.wire.jsonio import Json

_BOUNDS = {"minimum": "ge", "maximum": "le", "exclusiveMinimum": "gt", "exclusiveMaximum": "lt"}
#: For each type, the keywords that limit it, with msgspec's names for them.
_LIMITS = {
    "string": {"minLength": "min_length", "maxLength": "max_length"},
    "array": {"minItems": "min_length", "maxItems": "max_length"},
    "object": {"minProperties": "min_length", "maxProperties": "max_length"},
    "integer": _BOUNDS,
    "number": _BOUNDS,
}
_SCALARS = {"string": str, "integer": int, "number": float, "boolean": bool, "null": type(None)}
_TYPED = {"type", "enum", "const", "properties", "required", "additionalProperties", "items"}.union(*_LIMITS.values())
#: The keywords that both checks heed, besides `$ref` and `oneOf`.
CHECKED = _TYPED | {"allOf", "anyOf", "prefixItems"}
_HEEDED = CHECKED | {"$ref", "oneOf"}
_MOST_TYPES = 300
# A long list of keys or values takes as much work as further types do.
_MEMBERS_AS_A_TYPE = 8


class Link:
    """A reference that has been followed. Unlike a mapping it prints briefly, and no hook descends into it."""

    def __init__(self, target: Any) -> None:
        self.target = target


def allows_null(schema: Json) -> bool:
    """Whether the schema says that null will do. That outranks an `enum` without it, as authors mean it to."""
    kinds = schema.get("type")
    return schema.get("nullable") is True or (isinstance(kinds, list) and "null" in kinds)


class QuickCheck:
    """The check for one schema, whose references are `Link`s."""

    def __init__(self, schema: Json) -> None:
        #: How many types were made, or begun.
        self.types = 0
        try:
            self._decoder: Decoder[Any] | None = Decoder(self._type_for(schema))
        except Exception:  # the schema is malformed, recursive or large, or msgspec has no such type
            self._decoder = None

    def passes(self, value: bytes) -> bool:
        if self._decoder is None:
            return False
        try:
            self._decoder.decode(value)
        except DecodeError:
            return False
        return True

    def _type_for(self, schema: Any) -> Any:
        keywords = set() if schema is True else schema.keys() & _HEEDED
        members = sum(len(schema[keyword]) for keyword in keywords if isinstance(schema[keyword], list | dict))
        self.types = min(self.types + 1 + members // _MEMBERS_AS_A_TYPE, _MOST_TYPES)
        if self.types == _MOST_TYPES:
            raise TypeError("too many types")
        if not keywords:
            return Any
        if keywords == {"$ref"}:
            options = [self._type_for(schema["$ref"].target)]
        elif keywords in ({"anyOf"}, {"oneOf"}):
            options = [self._type_for(option) for option in schema[keywords.pop()]]
        elif keywords - {"type"} in ({"enum"}, {"const"}):
            options = [self._one_of(schema["enum"] if "enum" in schema else [schema["const"]], _kinds(schema))]
        elif keywords <= _TYPED - {"enum", "const"} and "type" in keywords:
            options = [self._limited(kind, schema) for kind in _kinds(schema)]
        else:
            raise TypeError("no type has these keywords")
        union = reduce(or_, options)
        return union | None if allows_null(schema) else union

    def _one_of(self, values: list[Any], kinds: list[str]) -> Any:
        allowed = {_SCALARS.get(kind) for kind in kinds} - {float, bool}
        return Literal[tuple(value for value in values if type(value) in allowed)]

    def _limited(self, kind: str, schema: Json) -> Any:
        if kind == "array":
            plain: Any = list[self._type_for(schema.get("items", True))]  # type: ignore[misc]
        else:
            plain = self._object(schema) if kind == "object" else _SCALARS[kind]
        limits = {name: schema[keyword] for keyword, name in _LIMITS.get(kind, {}).items() if keyword in schema}
        return Annotated[plain, Meta(**limits)] if limits else plain

    def _object(self, schema: Json) -> Any:
        required, others = set(schema.get("required", ())), schema.get("additionalProperties", True)
        properties = dict.fromkeys(required, others) | schema.get("properties", {})
        if not properties and others is not False:
            return dict[str, self._type_for(others)]  # type: ignore[misc]
        names = {f"field{at}": key for at, key in enumerate(properties)}
        fields: list[Any] = [
            (name, self._type_for(properties[key]), *(() if key in required else (None,)))
            for name, key in names.items()
        ]
        return defstruct("Object", fields, kw_only=True, rename=names, forbid_unknown_fields=others is not True)


def _kinds(schema: Json) -> list[str]:
    kinds = schema.get("type", list(_SCALARS))
    return kinds if isinstance(kinds, list) else [kinds]
