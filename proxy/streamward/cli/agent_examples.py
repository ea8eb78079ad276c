"""Runs an example of the `agents` section of a rule file, in a scratch home folder. Nothing is started."""

import shlex
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import urlsplit

from streamward.cli.guard_plan import Choices, GuardPlan
from streamward.config.agents import AgentExample
from streamward.config.plan import Config


def agent_problem(example: AgentExample, config: Config) -> str | None:
    """Says how `run` would differ from the example. None if it holds."""
    with TemporaryDirectory() as scratch:
        home = Path(scratch).resolve()
        try:
            for name, text in example.files.items():
                if not (file := (home / name.removeprefix("~/")).resolve()).is_relative_to(home):
                    return f"`{name}` is outside the example's home folder. Give a relative path."
                file.parent.mkdir(parents=True, exist_ok=True)
                file.write_text(text)
            environ = {"HOME": str(home)} | example.environment
            plan = GuardPlan(config, shlex.split(example.command), environ, home, Choices())
            wrong = [f"{url} is not guarded" for url in example.guarded if not plan.guards(urlsplit(url))]
            wrong += [f"{url} is guarded" for url in example.unguarded if plan.guards(urlsplit(url))]
        except (OSError, ValueError) as error:
            return f"this example cannot be set up: {error}."
    return f"{'; '.join(wrong)}. `run` would say: {plan.in_words()[0]}" if wrong else None
