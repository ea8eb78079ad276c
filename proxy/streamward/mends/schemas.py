"""Brings tool schemas as near to the client's as a provider takes. What is removed is said in the description.

Calls are still checked against the client's own schemas, since the guards read the request as it came. A malformed
schema is left alone, as nobody can tell what it was meant to say, and so its author gets the provider's error.
"""

from collections.abc import Callable
from itertools import chain
from typing import Any

from streamward.wire.conversation import Tool
from streamward.wire.fields import without
from streamward.wire.jsonio import Json, as_dict, as_dicts, as_str, dumps
from streamward.wire.schemas import described, noted, referred

_COMBINATORS = ("anyOf", "oneOf", "allOf")
_DEFINITIONS = ("$defs", "definitions")
#: What Gemini, Moonshot and Ollama all take.
_SUBSET = (
    *("type", "description", "properties", "required", "items", "anyOf", "enum"),
    *("minimum", "maximum", "minItems", "maxItems", "minLength", "maxLength"),
)
_SAY_NOTHING = ("$schema", "$id", "$comment", "title", *_DEFINITIONS)
_TYPES = {str: "string", bool: "boolean", int: "integer", float: "number"}
#: The subset has no form for a value of any type. These branches stand for it, as they need no further schema.
_ANY_TYPE = ("string", "number", "boolean", "object")
_JSON_TYPES = (*_ANY_TYPE, "integer", "array", "null")
#: The keywords whose value may be an object.
_HOLD_OBJECTS = (
    *("properties", "patternProperties", "additionalProperties", "unevaluatedProperties", "propertyNames", "items"),
    *("additionalItems", "unevaluatedItems", "contains", "not", "if", "then", "else", "default", "const", "example"),
    *("dependencies", "dependentRequired", "dependentSchemas", "discriminator", "contentSchema", *_DEFINITIONS),
)
_DEEPEST = 40
#: References can multiply, so a schema may grow by inlining only to this many times its size.
_GROWTH = 20


def reshape(tool: Tool) -> Tool:
    """Give the schema one object at its root, and add what OpenAI or Anthropic needs and it lacks."""
    return _changed(tool, lambda root: _walk(_object_at_root(root, root), _completed))


def to_subset(tool: Tool) -> Tool:
    return _changed(tool, lambda root: _walk(_object_at_root(_inlined(root), root), _in_subset))


def to_keywords(tool: Tool) -> Tool:
    """Keep to the subset as far as no provider refuses that: a strict tool stays, and so do empty root properties."""
    if tool.members:
        members = tuple(map(to_keywords, tool.members))
        return tool if members == tool.members else tool.but(members=members)
    if tool.is_strict or (schema := to_subset(tool).schema) is tool.schema:
        return tool
    schema = schema | {"properties": schema.get("properties", {})}
    return tool if schema == tool.schema else tool.but(schema=schema)


def drop_patterns(tool: Tool) -> Tool:
    return _changed(tool, lambda root: _walk(root, lambda node: _removed(node, ["pattern", "patternProperties"])))


def _changed(tool: Tool, change: Callable[[Json], Json]) -> Tool:
    root, members = tool.schema, tuple(_changed(member, change) for member in tool.members)
    schema = change(root) if isinstance(root, dict) and _is_sound(root, root) else root
    return tool if (schema, members) == (root, tool.members) else tool.but(schema=schema, members=members)


def _is_sound(node: Any, root: Json) -> bool:
    """Whether a schema is well formed in the keywords that the mends read, and describes an object at its root."""
    if not isinstance(node, dict):
        return isinstance(node, bool)
    kinds = node["type"] if isinstance(node.get("type"), list) else [node["type"]] if node.get("type") else []
    if any(kind not in _JSON_TYPES for kind in kinds):
        return False
    if node is root and ("object" not in kinds if kinds else _evident_type(node) not in (None, "object")):
        return False
    # A parameter that stands where a keyword should shows that the `properties` round it were forgotten.
    strays = (key for key, value in node.items() if isinstance(value, dict) and key not in _HOLD_OBJECTS)
    if not node.get("properties") and any(node is root or "type" in node[key] for key in strays if key[:2] != "x-"):
        return False
    required, properties, items = node.get("required"), node.get("properties") or {}, node.get("items") or []
    branches = [node.get(key) or [] for key in _COMBINATORS]
    if not (required is None or isinstance(required, bool) or required == _names(required)):
        return False
    if not isinstance(properties, dict) or not all(isinstance(one, list) for one in branches):
        return False
    children = [*properties.values(), *(items if isinstance(items, list) else [items]), *chain(*branches)]
    children += (child for key in _DEFINITIONS for child in as_dict(node.get(key)).values())
    return all(_is_sound(child, root) for child in children)


def _children(node: Json, change: Callable[[Json], Json]) -> Json:
    def one(child: Any) -> Any:
        if isinstance(child, list):
            return [one(item) for item in child]
        return change(child) if isinstance(child, dict) else child

    named = [key for key in ("properties", *_DEFINITIONS) if isinstance(node.get(key), dict)]
    plain = [key for key in ("items", "prefixItems", "additionalProperties", *_COMBINATORS) if key in node]
    changed = {key: {name: one(child) for name, child in node[key].items()} for key in named}
    return node | changed | {key: one(node[key]) for key in plain}


def _walk(node: Json, change: Callable[[Json], Json]) -> Json:
    return _children(change(node), lambda child: _walk(child, change))


def _removed(node: Json, keys: list[str]) -> Json:
    """Remove these keywords of a schema, and move those that tell the model anything into its description."""
    return described(without(node, *(key for key in keys if key in _SAY_NOTHING)), keys)


def _referred(node: Json, root: Json) -> Json:
    return referred(as_str(node.get("$ref")), root)


def _inlined(root: Json) -> Json:
    room = len(dumps(root)) * _GROWTH

    def inline(node: Json, open_refs: tuple[str, ...]) -> Json:
        nonlocal room
        if not (ref := as_str(node.get("$ref"))):
            return _children(node, lambda child: inline(child, open_refs))
        target, siblings = _referred(node, root), without(node, "$ref")
        if ref in open_refs or room < 0 or len(open_refs) > _DEEPEST or not ref.startswith("#"):
            return noted({"type": target.get("type", "object")} | siblings, f"shaped as {ref.rpartition('/')[2]}")
        room -= len(dumps(target))
        return inline(target | siblings, (*open_refs, ref))

    return inline(without(root, *_DEFINITIONS), ("#",))


def _object_at_root(node: Json, root: Json) -> Json:
    """Put the properties of all branches into one object, which requires what every branch does."""
    if "$ref" in node:
        node = _referred(node, root) | without(node, "$ref")
    for key in filter(node.__contains__, _COMBINATORS):
        branches = [_referred(branch, root) if "$ref" in branch else branch for branch in as_dicts(node[key])]
        node = _merged(node, branches, every=key == "allOf")
        if key != "allOf":
            choices = (
                ", ".join(_names(branch.get("required")) or as_dict(branch.get("properties"))) for branch in branches
            )
            node = noted(node, "give one of these sets: " + " | ".join(choices))
    return _removed(without(node, *_COMBINATORS), ["enum", "const", "not"]) | {"type": "object"}


def _merged(node: Json, branches: list[Json], every: bool) -> Json:
    forms: dict[str, dict[bytes, Any]] = {}
    for branch in branches:
        for name, schema in as_dict(branch.get("properties")).items():
            forms.setdefault(name, {})[dumps(schema)] = schema
    properties = {
        name: next(iter(found.values())) if len(found) == 1 else {"allOf" if every else "anyOf": list(found.values())}
        for name, found in forms.items()
    }
    lists = [_names(branch.get("required")) for branch in branches]
    shared = set.intersection(*map(set, lists)) if lists else set()
    required = [*_names(node.get("required")), *(name for names in lists for name in names if every or name in shared)]
    node = node | {"properties": properties | as_dict(node.get("properties"))}
    return node | {"required": list(dict.fromkeys(required))} if required else node


def _names(value: object) -> list[str]:
    return [name for name in value if isinstance(name, str)] if isinstance(value, list) else []


def _completed(node: Json) -> Json:
    if "$ref" in node and len(node) > 1:
        return without(node, "$ref") | {"anyOf": [{"$ref": node["$ref"]}]}
    if not isinstance(node.get("required", []), list):
        node = without(node, "required")
    if not node.keys() & {"type", *_COMBINATORS} and (kind := _evident_type(node)):
        node = node | {"type": kind}
    kinds = _names(node.get("type")) or [as_str(node.get("type"))]
    if "object" in kinds and not isinstance(node.get("properties"), dict):
        node = node | {"properties": {}}
    return node | {"items": {}} if "array" in kinds and "items" not in node else node


def _evident_type(node: Json) -> str | None:
    if "properties" in node:
        return "object"
    if "items" in node:
        return "array"
    values = node["enum"] if isinstance(node.get("enum"), list) else [node.get("const")]
    kinds = {_TYPES.get(type(value)) for value in values}
    return kinds.pop() if len(kinds) == 1 else None


def _in_subset(node: Json) -> Json:
    node = dict(node)
    if branches := as_dicts(node.pop("allOf", None)):
        whole = without({key: value for branch in branches for key, value in branch.items()}, "properties", "required")
        has_properties = any("properties" in branch for branch in branches)
        return _in_subset(whole | (_merged(node, branches, every=True) if has_properties else node))
    if isinstance(node.get("type"), list):
        kinds = [{"type": kind} for kind in node.pop("type")]
        node = node if node.keys() & {"anyOf", "oneOf"} else node | {"anyOf": kinds}
    if branches := as_dicts(node.pop("anyOf", None)) + as_dicts(node.pop("oneOf", None)):
        kept = [branch for branch in branches if branch.get("type") != "null"] or branches
        node = noted(node, "may be null") if len(kept) < len(branches) else node
        if len(kept) == 1:
            return _in_subset(node | kept[0] | {key: node[key] for key in ("description",) if key in node})
        # Nothing but a description may stand beside the branches. One whose type is given goes into each.
        kind = {"type": node.pop("type")} if "type" in node else {}
        node = _removed(node, [key for key in node if key != "description"])
        return node | {"anyOf": [kind | branch for branch in kept]}
    if isinstance(node.get("const"), str):
        node["enum"] = [node.pop("const")]
    node = _completed(node)
    unfit = [key for key in node if key not in _SUBSET]
    unfit += ["enum"] if "enum" in node and _names(node["enum"]) != node["enum"] else []
    if not isinstance(node.get("items", {}), dict):
        node = _removed(node, ["items"]) | {"items": {}}
    if "properties" in node:
        node["properties"] = {name: as_dict(schema) for name, schema in as_dict(node["properties"]).items()}
    if "required" in node:
        node["required"] = [name for name in _names(node["required"]) if name in node.get("properties", ())]
    node = _removed(node, unfit)
    if node.get("properties") == {}:  # Gemini refuses that
        del node["properties"]
    return node if "type" in node else node | {"anyOf": [{"type": kind} for kind in _ANY_TYPE]}
