"""Reads and changes JSON schemas, as far as the APIs differ in what they take of one."""

from collections.abc import Callable, Iterator
from typing import Any

from streamward.wire.fields import without
from streamward.wire.jsonio import Json, as_dict, as_dicts, as_str, dumps

_BY_NAME = ("properties", "$defs", "definitions")
_LISTED = ("anyOf", "oneOf", "allOf", "prefixItems")
_BOUNDS = (
    *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf", "minLength", "maxLength"),
    *("minItems", "maxItems", "uniqueItems", "minProperties", "maxProperties"),
)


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
    copy: Json = _mapped(schema, lambda node: {**node, "additionalProperties": False} if "properties" in node else node)
    return copy


def has_free_keys(schema: Json) -> bool:
    """Whether some object takes keys that it does not list, so that closing it would change what it is for."""
    return any(
        node.get("additionalProperties", "properties" not in node) is not False
        for node in _nodes(schema)
        if "properties" in node or node.get("type") == "object"
    )


def unbounded(schema: Json) -> Json:
    """Returns a copy with its bounds in its descriptions, since Anthropic's strict mode refuses them as keywords."""

    def without_bounds(node: Json) -> Json:
        return described(node, [key for key in _BOUNDS if key != "minItems" or node.get(key) not in (0, 1)])

    copy: Json = _mapped(schema, without_bounds)
    return copy


def described(node: Json, keys: list[str]) -> Json:
    """Returns a schema with these keywords moved into its description."""
    said = [f"{key}: {dumps(node[key]).decode()}" for key in keys if key in node]
    return noted(without(node, *keys), "; ".join(said)) if said else node


def noted(node: Json, note: str) -> Json:
    return node | {"description": f"{as_str(node.get('description'))} ({note})".lstrip()}


def referred(reference: str, root: Any) -> Json:
    """Returns the part of a JSON schema that a `$ref` names, or an empty schema."""
    for key in reference.split("/")[1:]:
        members = {str(at): item for at, item in enumerate(root)} if isinstance(root, list) else as_dict(root)
        root = members.get(key.replace("~1", "/").replace("~0", "~"))
    return as_dict(root) if reference else {}


def _mapped(schema: Any, change: Callable[[Json], Json]) -> Any:
    if not isinstance(schema, dict):
        return schema
    copy = dict(schema)
    for key, value in schema.items():
        if key in _BY_NAME and isinstance(value, dict):
            copy[key] = {name: _mapped(one, change) for name, one in value.items()}
        elif key in _LISTED and isinstance(value, list):
            copy[key] = [_mapped(one, change) for one in value]
        elif key == "items":
            copy[key] = _mapped(value, change)
    return change(copy)


def _nodes(schema: Json) -> Iterator[Json]:
    yield schema
    named = [one for key in _BY_NAME for one in as_dict(schema.get(key)).values()]
    listed = [one for key in _LISTED for one in as_dicts(schema.get(key))]
    for inner in as_dicts([*named, *listed, schema.get("items")]):
        yield from _nodes(inner)
