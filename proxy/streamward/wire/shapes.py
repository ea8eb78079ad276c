"""Decodes only those fields of an event that a reader looks at, which takes half the time of decoding them all."""

from typing import Any, Generic, TypeVar

import msgspec
from msgspec import inspect

from streamward.wire.jsonio import loads

T = TypeVar("T", bound=msgspec.Struct)
#: What the fast decoder raises for a field of the wrong type, for half a surrogate pair and for broken JSON.
REFUSED = (msgspec.DecodeError, ValueError, RecursionError)
_PLAIN_TYPES = {inspect.StrType: str, inspect.IntType: int, inspect.DictType: dict}


class Shape(Generic[T]):
    """Decodes JSON into a struct whose fields all have defaults. A field of the wrong type reads as absent."""

    def __init__(self, struct: type[T]) -> None:
        self._struct, self._info = struct, inspect.type_info(struct)
        self.decode = msgspec.json.Decoder(struct).decode

    def fit(self, data: Any) -> T:
        return msgspec.convert(_fitting(data, self._info) or {}, self._struct)

    def read(self, payload: bytes) -> T:
        """Decodes a payload leniently. Raises ValueError only if it is not JSON."""
        try:
            return self.decode(payload)
        except REFUSED:
            return self.fit(loads(payload))


def _fitting(value: Any, wanted: inspect.Type) -> Any:
    match wanted, value:
        case inspect.AnyType(), _:
            return value
        case inspect.UnionType(types=(optional, _)), _:
            return _fitting(value, optional)
        case inspect.StructType(fields=fields), dict():
            found = {field.name: _fitting(value.get(field.name), field.type) for field in fields}
            return {name: item for name, item in found.items() if item is not None}
        case inspect.ListType(item_type=of), list():
            return [kept for item in value if (kept := _fitting(item, of)) is not None]
    return value if type(value) is _PLAIN_TYPES.get(type(wanted)) else None
