"""The few facts about JSON Schema on which the APIs' strict modes differ."""

from collections.abc import Iterator
from typing import Any

from streamward.wire.jsonio import Json, as_dict, as_dicts

_BY_NAME = ("properties", "$defs", "definitions")
_LISTED = ("anyOf", "oneOf", "allOf", "prefixItems")


def is_exhaustive(schema: Any) -> bool:
    """Whether every object requires all its properties and allows no others, as OpenAI's strict mode demands."""
    return all(
        node.get("additionalProperties") is False and all(name in required for name in as_dict(node["properties"]))
        for node in _nodes(as_dict(schema))
        if "properties" in node
        for required in [node["required"] if isinstance(node.get("required"), list) else []]
    )


def closed(schema: Json) -> Json:
    """Returns a copy whose objects allow no properties but those that they list, as Anthropic demands of an output."""
    copy = dict(schema)
    for key, value in schema.items():
        if key in _BY_NAME and isinstance(value, dict):
            copy[key] = {name: closed(one) if isinstance(one, dict) else one for name, one in value.items()}
        elif key in _LISTED and isinstance(value, list):
            copy[key] = [closed(one) if isinstance(one, dict) else one for one in value]
        elif key == "items" and isinstance(value, dict):
            copy[key] = closed(value)
    if "properties" in schema:
        copy.setdefault("additionalProperties", False)
    return copy


def _nodes(schema: Json) -> Iterator[Json]:
    yield schema
    named = [one for key in _BY_NAME for one in as_dict(schema.get(key)).values()]
    listed = [one for key in _LISTED for one in as_dicts(schema.get(key))]
    for inner in as_dicts([*named, *listed, schema.get("items")]):
        yield from _nodes(inner)
