"""The `init` command, which writes a config file to start from."""

import json
import re
from importlib.resources import files
from pathlib import Path

import click

from streamward.cli.options import DEFAULT_CONFIG
from streamward.config.document import ConfigError
from streamward.config.load import upstream_option

_FIRST_URL = re.compile(r"^( +url: )\S+", re.MULTILINE)


@click.command()
@click.argument("file", type=click.Path(dir_okay=False, allow_dash=True), default=DEFAULT_CONFIG)
@click.option("--upstream", metavar="URL", help="The base URL that the client uses now.")
def init(file: str, upstream: str | None) -> None:
    """Write a config with every setting explained, by default to streamward.yaml. `-` is standard output."""
    text = (files("streamward.config") / "example.yaml").read_text(encoding="utf-8")
    if upstream:
        url = json.dumps(upstream_option(upstream))
        text = _FIRST_URL.sub(lambda found: found[1] + url, text, count=1)
    text = text.replace("config.example.yaml", DEFAULT_CONFIG if file == "-" else " ".join(file.splitlines()))
    if file == "-":
        click.echo(text, nl=False)
        return
    try:
        with Path(file).open("x", encoding="utf-8") as opened:
            opened.write(text)
    except FileExistsError:
        raise ConfigError(f"{file} exists already. Name another file, or remove it.") from None
    except OSError as error:
        raise ConfigError(f"Cannot write {file}: {error.strerror}.") from None
    click.echo(f"Wrote {file}. Edit it, then: streamward serve --config {file}")
