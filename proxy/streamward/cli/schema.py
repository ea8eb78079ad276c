"""`streamward schema`."""

import json

import click

from streamward.config.rules import Rules
from streamward.config.schema import schema_of
from streamward.config.settings import Settings

_SHAPES = {"config": Settings, "rules": Rules}


@click.command()
@click.argument("kind", type=click.Choice(list(_SHAPES)), default="config")
def schema(kind: str) -> None:
    """Print the JSON Schema of a config or rule file, for an editor."""
    click.echo(json.dumps(schema_of(_SHAPES[kind]), indent=2))
