"""The `check` command, which validates a config and its rules, and tries the upstreams."""

import sys
from pathlib import Path
from typing import Any

import click
import uvloop

from streamward.cli.check_upstreams import route_name, try_upstreams, ways_to_targets
from streamward.cli.examples import run_examples
from streamward.cli.explain import explain
from streamward.cli.options import DEFAULT_CONFIG, capture_notice, config_options
from streamward.config.load import builtin_rule_files, builtin_rules, load, read_rules
from streamward.config.plan import Config
from streamward.wire.dialects import DIALECT_NAMED

_COLOURS = {"ok": "green", "note": "yellow", "FAIL": "red"}


@click.command()
@config_options
@click.option("--model", "models", multiple=True, metavar="NAME", help="Show what applies to this model, and why.")
@click.option(
    "--api",
    "apis",
    multiple=True,
    type=click.Choice(DIALECT_NAMED),
    help="Fail unless its clients can reach every target.",
)
@click.option("--offline", is_flag=True, help="Do not try the upstreams.")
def check(file: Path | None, models: tuple[str, ...], apis: tuple[str, ...], offline: bool, **options: Any) -> None:
    """Validate the config and the rules, and try each upstream.

    An upstream is asked for its list of models, and is sent an empty request in each
    API, to see which it speaks. Neither costs anything. The exit status is 1 if anything is wrong.
    """
    config = load(file, needs_upstream=False, **options)
    if file:
        _say("ok", f"{file} is valid (upstreams: {len(config.pools)}, routes: {len(config.settings.routes)})")
    elif Path(DEFAULT_CONFIG).is_file():
        _say("note", f"{DEFAULT_CONFIG} is in this folder, and was not checked. Add --config {DEFAULT_CONFIG}.")
    if config.settings.capture:
        _say("note", capture_notice(config.settings.capture))
    if not config.endpoints:
        _say("note", "No upstream is named. That will do for `run` and for interception, but not for a base URL.")
    _note_spares_left_out(config)
    sound = _check_examples(config)
    needed = [DIALECT_NAMED[name] for name in apis]
    for verdict, words in ways_to_targets(config, {}, needed) if offline else uvloop.run(try_upstreams(config, needed)):
        _say(verdict, words)
        sound = sound and verdict != "FAIL"
    for model in models:
        click.echo("\n" + "\n".join(explain(config, model)))
    sys.exit(0 if sound else 1)


def _say(verdict: str, words: str) -> None:
    click.echo(f"{click.style(verdict.ljust(4), fg=_COLOURS[verdict])}  {words}")


def _check_examples(config: Config) -> bool:
    # The user's rules may overrule the built-in ones on purpose, so those are tried by themselves.
    groups = {"built-in rules": [one for file in builtin_rule_files() for one in run_examples(file, builtin_rules())]}
    for path in config.rule_files:
        own = read_rules(path)
        in_force = next(route.rules for route in reversed(config.routes) if route.rules.includes(own))
        groups[str(path)] = list(run_examples(path, in_force))
    for name, results in groups.items():
        for problem in filter(None, results):
            _say("FAIL", problem)
        if not any(results):
            _say("ok", f"{name}: {len(results)} of {len(results)} examples hold" if results else f"{name}: no examples")
    return not any(map(any, groups.values()))


def _note_spares_left_out(config: Config) -> None:
    for route in config.routes:
        kept = config.entries_for(route)
        for pool in dict.fromkeys(entry.endpoint.pool for entry in route.entries if entry not in kept):
            _say(
                "note",
                f"{route_name(route)}: `{pool}` is no spare for `{kept[0].endpoint.pool}`, since it would be sent "
                "another vendor's key. Give it a key of its own, or, if the same key works there, replace its "
                "`client_key` with `client_headers: [authorization, x-api-key]`.",
            )
