"""Recognises an agent from a command line: the one that `run` is given, or that of a running process."""

import re
from collections.abc import Iterable, Sequence

from streamward.config.agents import Agent
from streamward.config.rules import matches

# Programs that run the program named next, and their subcommands.
_LAUNCHER = re.compile(
    r"env|exec|nohup|(io)?nice|time|g?timeout|stdbuf|caffeinate"
    r"|(ba|z|da)?sh|node(js)?|bunx?|p?npx|p?npm|yarn|dlx|x|python[\d.]*|uvx?|pipx|tool|run",
    re.IGNORECASE,
)
# A launcher's option, variable, priority or duration.
_ARGUMENT = re.compile(r"-|\w+=|[\d.]+[smhd]?$")


def program_position(command: Sequence[str]) -> int:
    """Returns where the program itself stands, after any launcher such as `npx -y`, `env A=1` or `python -m`."""
    for position, word in enumerate(command):
        if not (_LAUNCHER.fullmatch(word.rpartition("/")[2]) or _ARGUMENT.match(word)):
            return position
    return 0


def agent_running(command: Sequence[str], agents: Iterable[Agent]) -> Agent | None:
    """Returns the agent that this command line runs."""
    program = command[program_position(command)] if command else ""
    return next((agent for agent in agents if _is_name_of(agent, program)), None)


def agents_mentioned(command: Sequence[str], agents: Iterable[Agent]) -> list[Agent]:
    """Returns the agents that a command may start by way of something else, as in `sh -c 'cd src; claude'`."""
    words = re.findall(r"[^\s;&|()'\"]+", " ".join(command))
    return [agent for agent in agents if any(_is_name_of(agent, word) for word in words)]


def _is_name_of(agent: Agent, word: str) -> bool:
    return matches(agent.commands, word) or matches(agent.commands, word.rpartition("/")[2])
