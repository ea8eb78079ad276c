"""The `schema` command. It prints the shapes that the loader checks, so the two cannot drift apart."""

import json

import click
import msgspec

from streamward.config.rules import Rules
from streamward.config.settings import Settings
from streamward.wire.jsonio import Json

_SHAPES = {"config": Settings, "rules": Rules}
_SWITCH_WORDS = ["on", "off", "yes", "no"]


@click.command()
@click.argument("kind", type=click.Choice(list(_SHAPES)), default="config")
def schema(kind: str) -> None:
    """Print the JSON Schema of a config or rule file, for an editor."""
    click.echo(json.dumps(_schema_of(_SHAPES[kind]), indent=2))


def _schema_of(shape: type) -> Json:
    schema = msgspec.json.schema(shape)
    for section in schema["$defs"].values():
        for name, value in section.get("properties", {}).items():
            forms = _forms(value) + ([{"type": "integer"}] if name == "listen" else [])
            blank = [] if name in section["required"] else [{"type": "null"}]
            default = {"default": value["default"]} if "default" in value else {}
            section["properties"][name] = {"anyOf": forms + blank} | default
    return {"$schema": "https://json-schema.org/draft/2020-12/schema"} | schema


def _forms(value: Json) -> list[Json]:
    """List the forms in which the loader takes a value: also one item for a list, and any word for on and off."""
    if value.pop("may_be_off", False):
        return [*_forms(value), {"enum": [False, "off", "no", "none"]}]
    if "anyOf" in value:
        return [form for option in value["anyOf"] for form in _forms(option)]
    if value.get("type") == "array":
        is_text = value["items"].get("type") == "string"  # such as an error code, which is often a number
        item = value["items"] | {"type": ["string", "number"]} if is_text else value["items"]
        return [value | {"items": item}, item]
    if value.get("type") == "boolean":
        return [value, {"enum": _SWITCH_WORDS}]
    return [value, {"type": "boolean"}] if "off" in value.get("enum", ()) else [value]
