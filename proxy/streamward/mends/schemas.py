"""Tool schemas, as near to the client's as a provider takes. What is removed is said in the description.

Calls are still checked against the client's own schemas, since the guards read the request as it came.
"""

from collections.abc import Callable
from typing import Any

from streamward.mends.paths import without
from streamward.wire.jsonio import Json, as_dict, as_dicts, as_str, dumps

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
_DEEPEST = 40
#: References can multiply, so a schema may grow by inlining only to this many times its size.
_GROWTH = 20


def reshape(data: Json) -> Json:
    """One object at the root, and nothing missing that OpenAI or Anthropic asks for."""
    return _each_tool(data, lambda root: _walk(_object_at_root(root, root), _completed))


def to_subset(data: Json) -> Json:
    return _each_tool(data, lambda root: _walk(_object_at_root(_inlined(root), root), _in_subset))


def drop_patterns(data: Json) -> Json:
    return _each_tool(data, lambda root: _walk(root, lambda node: _described(node, ["pattern", "patternProperties"])))


def _each_tool(data: Json, change: Callable[[Json], Json]) -> Json:
    def changed(tool: Any) -> Any:
        if not isinstance(tool, dict):
            return [changed(member) for member in tool] if isinstance(tool, list) else tool
        schemas = {key: change(tool[key]) for key in ("parameters", "input_schema") if isinstance(tool.get(key), dict)}
        return tool | schemas | {key: changed(tool[key]) for key in ("function", "tools") if key in tool}

    tools = changed(data.get("tools"))
    return data if tools == data.get("tools") else data | {"tools": tools}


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


def _described(node: Json, keys: list[str]) -> Json:
    """`node` without these keywords."""
    said = [f"{key}: {dumps(node[key]).decode()}" for key in keys if key in node and key not in _SAY_NOTHING]
    kept = without(node, *keys)
    return _noted(kept, "; ".join(said)) if said else kept


def _noted(node: Json, note: str) -> Json:
    return node | {"description": f"{as_str(node.get('description'))} ({note})".lstrip()}


def _referred(node: Json, root: Json) -> Json:
    target: Any = root
    for key in as_str(node.get("$ref")).split("/")[1:]:
        members = {str(at): item for at, item in enumerate(target)} if isinstance(target, list) else as_dict(target)
        target = members.get(key.replace("~1", "/").replace("~0", "~"))
    return as_dict(target)


def _inlined(root: Json) -> Json:
    room = len(dumps(root)) * _GROWTH

    def inline(node: Json, open_refs: tuple[str, ...]) -> Json:
        nonlocal room
        if not (ref := as_str(node.get("$ref"))):
            return _children(node, lambda child: inline(child, open_refs))
        target, siblings = _referred(node, root), without(node, "$ref")
        if ref in open_refs or room < 0 or len(open_refs) > _DEEPEST or not ref.startswith("#"):
            return _noted({"type": target.get("type", "object")} | siblings, f"shaped as {ref.rpartition('/')[2]}")
        room -= len(dumps(target))
        return inline(target | siblings, (*open_refs, ref))

    return inline(without(root, *_DEFINITIONS), ("#",))


def _object_at_root(node: Json, root: Json) -> Json:
    """The properties of all branches in one object, which requires what every branch does."""
    if "$ref" in node:
        node = _referred(node, root) | without(node, "$ref")
    for key in filter(node.__contains__, _COMBINATORS):
        branches = [_referred(branch, root) if "$ref" in branch else branch for branch in as_dicts(node[key])]
        node = _merged(node, branches, every=key == "allOf")
        if key != "allOf":
            choices = (
                ", ".join(_names(branch.get("required")) or as_dict(branch.get("properties"))) for branch in branches
            )
            node = _noted(node, "give one of these sets: " + " | ".join(choices))
    return _described(without(node, *_COMBINATORS), ["enum", "const", "not"]) | {"type": "object"}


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
        node = _noted(node, "may be null") if len(kept) < len(branches) else node
        if len(kept) == 1:
            return _in_subset(node | kept[0] | {key: node[key] for key in ("description",) if key in node})
        # Nothing but a description may stand beside the branches. One whose type is given goes into each.
        kind = {"type": node.pop("type")} if "type" in node else {}
        node = _described(node, [key for key in node if key != "description"])
        return node | {"anyOf": [kind | branch for branch in kept]}
    if isinstance(node.get("const"), str):
        node["enum"] = [node.pop("const")]
    node = _completed(node)
    unfit = [key for key in node if key not in _SUBSET]
    unfit += ["enum"] if "enum" in node and _names(node["enum"]) != node["enum"] else []
    if not isinstance(node.get("items", {}), dict):
        node = _described(node, ["items"]) | {"items": {}}
    if "properties" in node:
        node["properties"] = {name: as_dict(schema) for name, schema in as_dict(node["properties"]).items()}
    if "required" in node:
        node["required"] = [name for name in _names(node["required"]) if name in node.get("properties", ())]
    node = _described(node, unfit)
    if node.get("properties") == {}:  # Gemini refuses that
        del node["properties"]
    return node if "type" in node else node | {"anyOf": [{"type": kind} for kind in _ANY_TYPE]}
