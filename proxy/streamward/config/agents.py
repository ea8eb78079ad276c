"""The shape of the `agents` section of a rule file: what `streamward run` must know about a program that it starts."""

from collections.abc import Iterable
from typing import Annotated

from msgspec import Meta, field, structs

from streamward.config.settings import Name, Section

Variable = Annotated[str, Meta(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")]


class AgentApi(Section, frozen=True):
    """A URL that the agent posts its turns to unless its settings name another. The host may be a pattern."""

    url: Annotated[str, Meta(pattern=r"^https?://[\w*.-]+(:\d{1,4}|:[1-5]\d{4})?/")]
    #: It is in use only if one of these words is in the agent's arguments, settings or names of variables.
    when: list[Name] = field(default_factory=list)


class AgentExample(Section, frozen=True):
    """A command in a home folder that holds `files`, and URLs that `run` must guard for it or leave alone."""

    command: Name
    environment: dict[str, str] = field(default_factory=dict)
    files: dict[str, str] = field(default_factory=dict)
    guarded: list[Name] = field(default_factory=list)
    unguarded: list[Name] = field(default_factory=list)


class Agent(Section, frozen=True):
    """One program. Entries with the same name add up, so that a user's file can extend a built-in entry."""

    name: Name
    #: Patterns for its program, script or package, with or without the folder.
    commands: list[Name] = field(default_factory=list)
    apis: list[AgentApi] = field(default_factory=list)
    #: It can use any of the hosted providers in the rules.
    any_provider: bool = False
    #: Its settings files. A relative path is looked for in the working folder and above it.
    files: list[Name] = field(default_factory=list)
    #: Its options whose value is another settings file.
    file_options: list[Name] = field(default_factory=list)
    #: Patterns for the variables, options and settings whose value is a base URL.
    url_keys: list[Name] = field(default_factory=list)
    #: Options, variables and settings that give it a proxy or TLS settings of its own, with which it is not guarded.
    network_keys: list[Name] = field(default_factory=list)
    #: The variables that make it trust another CA.
    ca_variables: list[Variable] = field(default_factory=list)
    #: A variable that names a script to run before each of its shell commands. Without one, the shells' own are used.
    shell_script_variable: Variable | None = None
    #: An option that keeps its session out of a daemon. It is added on a terminal, if the agent's --help lists it.
    no_daemon_option: Name | None = None
    #: Options, and first arguments, with which the work is done by a daemon or another machine.
    daemon_arguments: list[Name] = field(default_factory=list)
    #: It takes no proxy from the environment, so only a base URL variable can guard it.
    ignores_proxy: bool = False
    examples: list[AgentExample] = field(default_factory=list)


def merged(entries: Iterable[Agent]) -> list[Agent]:
    """Joins the entries that share a name. Lists add up, and of other values the first that is set wins."""
    by_name: dict[str, Agent] = {}
    for entry in entries:
        if first := by_name.get(entry.name.lower()):
            pairs = zip(structs.astuple(first), structs.astuple(entry), strict=True)
            entry = Agent(*(old + new if isinstance(old, list) else old or new for old, new in pairs))
        by_name[entry.name.lower()] = entry
    return list(by_name.values())
