"""Works out what `run` guards for a command, and says so. It opens no port and starts nothing."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from ipaddress import ip_address, ip_network
from pathlib import Path
from urllib.parse import SplitResult, urlsplit

from streamward.cli.agent_names import agent_running, program_position
from streamward.cli.agent_settings import CommandSettings
from streamward.cli.child_environment import Destination, no_proxy_entries, redirection
from streamward.config.agents import Agent, merged
from streamward.config.binding import intercepted_hosts, origin
from streamward.config.plan import Config
from streamward.config.upstreams import shown
from streamward.net.intercept.coverage import Coverage, address_of
from streamward.net.local import CA_VARIABLES
from streamward.wire.dialects import dialect_at


@dataclass(frozen=True, slots=True)
class Choices:
    """What the options of `run` ask for."""

    guard_hosts: Sequence[str] = ()
    exclude_hosts: Sequence[str] = ()
    #: A known agent is treated like any other program, and so is all that it runs.
    wide: bool = False
    #: Interception was asked for by name.
    insists: bool = False
    #: Why there can be no interception, and the fix.
    obstacle: str | None = None


class GuardPlan:
    """The addresses and base URL variables that are guarded for one command."""

    def __init__(
        self, config: Config, command: Sequence[str], environ: Mapping[str, str], folder: Path, choices: Choices
    ) -> None:
        self.config, self.choices = config, choices
        agents = merged(config.routes[-1].rules.agents)
        self._settings = settings = CommandSettings(command, environ, folder, agents, choices.wide)
        known = agent_running(command, agents)
        self.obstacle = choices.obstacle
        if known and known.ignores_proxy and not choices.insists:
            self.obstacle = f"{known.name} takes no proxy from the environment, so it cannot be intercepted."
        self.agent = known if known and not known.ignores_proxy else None
        #: Only the agent's own requests to its own providers are guarded.
        self.is_narrow = bool(self.agent) and not choices.wide
        #: Why the command must run as it is, with nothing guarded.
        self.left_out = self.agent and self._reason_to_leave_out(self.agent, command)
        apis = (api for api in (self.agent.apis if self.agent else ()) if not api.when or settings.mention(api.when))
        self._apis = [urlsplit(api.url) for api in apis]
        self._own, self._no_proxy = settings.urls(), no_proxy_entries(environ)
        self.redirection = redirection(environ, config.endpoints, self._own, intercepting=not self.obstacle)
        self.coverage = Coverage(self._named(), choices.exclude_hosts, self.is_narrow)
        for name, (to, _) in list(self.redirection.variables.items()):
            # An agent is intercepted at the URL that it has, so that what it runs can keep that URL.
            keeps_url = self.is_narrow and not self.obstacle and environ.get(name, "").strip()
            if keeps_url or (self.coverage.excludes(to.url) and (to.only_for or environ.get(name))):
                del self.redirection.variables[name]

    @property
    def plain_addresses(self) -> list[SplitResult]:
        """The named providers that speak plain HTTP, or may."""
        urls = [*(own.url for own in self._own), *self._apis]
        urls += [urlsplit(f"http://[{host}]" if "::" in host else f"http://{host}") for host in self._guard_hosts()]
        return [url for url in urls if url.scheme == "http" and not self.coverage.excludes(url)]

    def guards(self, url: SplitResult) -> bool:
        """Whether the forward proxy guards every turn that the command posts to this URL."""
        is_reached = not (self.left_out or self.obstacle) and self.coverage.names(self.config, url)
        return is_reached and dialect_at(url.path) is not None

    def in_words(self) -> list[str]:
        """Says what is guarded, and then what is not."""
        if self.left_out:
            return [f"streamward guards nothing here: {self.left_out}"]
        guarded, missed = self._variables_in_words()
        redirected = {(name, origin(to.url)) for name, (to, _) in self.redirection.variables.items()}
        for own in {each.url: each for each in self._own if (each.key, origin(each.url)) not in redirected}.values():
            where = f"{own.url.scheme}://{own.url.netloc} ({own.key} in {own.source})"
            if self.coverage.excludes(own.url):
                continue
            if self.obstacle:
                missed.append(f"Not guarded: {where}. Only interception can guard it.")
            elif not self.coverage.names(self.config, own.url):
                missed.append(f"Not guarded: {where}. Add --guard-host {own.url.netloc}.")
            elif exempt := self._exempt_range(own.url):
                missed.append(f"May not be guarded: {where}. Write that host in NO_PROXY in place of {exempt}.")
            else:
                guarded.append(where)
        if self.obstacle:
            fix = "If the command reads OPENAI_BASE_URL or ANTHROPIC_BASE_URL, give --upstream URL."
            missed += [f"LLM traffic to {'any other' if guarded else 'any'} URL passes unguarded. {fix}", self.obstacle]
        else:
            guarded += self._hosts_in_words()
            unread = dict.fromkeys(api.netloc for api in self._apis if not dialect_at(api.path))
            missed += [f"Not guarded: {host}, whose API streamward does not read." for host in unread]
        if excluded := self.choices.exclude_hosts:
            missed.append(f"Left alone: {', '.join(excluded)}.")
        head = f"streamward guards {'; '.join(guarded)}." if guarded else "streamward has nothing to guard."
        if self.agent and self.is_narrow and guarded and not self.obstacle:
            head = f"streamward guards {self.agent.name}'s requests to {'; '.join(guarded)}."
            missed.append(f"Other hosts, and the programs that {self.agent.name} runs, are left alone.")
        elif not (self.agent or self.obstacle):
            missed.append("A program that ignores HTTPS_PROXY and HTTP_PROXY is guarded only by a base URL variable.")
        return [head, *self.redirection.notes, *missed]

    def _named(self) -> list[str]:
        """Returns the addresses to guard. The user's own list of hosts stands in for all that are found for HTTPS."""
        config, listed = self.config, self.config.settings.intercept.hosts
        urls = [own.url for own in self._own] + [api for api in self._apis if dialect_at(api.path)]
        urls += [to.url for to, _ in self.redirection.variables.values() if not (to.only_for or self.is_narrow)]
        named = [address_of(url) for url in urls if url.scheme == "http" or not listed]
        if self.agent and self.is_narrow and (listed or self.agent.any_provider):
            named += intercepted_hosts(config)
        return list(dict.fromkeys([*named, *self.choices.guard_hosts]))

    def _guard_hosts(self) -> list[str]:
        """Returns the added hosts without any port, which may be a pattern."""
        return [host if host == "::1" else host.rsplit(":", 1)[0] for host in self.choices.guard_hosts]

    def _variables_in_words(self) -> tuple[list[str], list[str]]:
        names: dict[Destination, list[str]] = {}
        for name, (to, _) in self.redirection.variables.items():
            names.setdefault(to, []).extend([name] if self._settings.reads(name) else [])
        guarded = [f"{shown(to.url)} ({', '.join(variables)})" for to, variables in names.items() if variables]
        reader = self.agent.name if self.agent else "The command"
        unread = (shown(to.url) for to, variables in names.items() if not variables)
        return guarded, [
            f"{reader} is not known to read a variable for {url}. Name that URL in its settings." for url in unread
        ]

    def _hosts_in_words(self) -> list[str]:
        listed = self.config.settings.intercept.hosts
        has_all = not listed and (not self.is_narrow or bool(self.agent and self.agent.any_provider))
        own = (api.netloc for api in self._apis if self.guards(api) and not (has_all and api.scheme == "https"))
        hosts = [*own, *self.choices.guard_hosts, *listed, *(["the known providers"] if has_all else [])]
        return [
            *filter(None, [", ".join(dict.fromkeys(hosts))]),
            *([] if self.is_narrow else ["model APIs in plain HTTP"]),
        ]

    def _exempt_range(self, url: SplitResult) -> str | None:
        """Returns the range of addresses in NO_PROXY that holds this host. Clients differ on whether they read one."""
        for entry in self._no_proxy:
            with suppress(ValueError):
                if "/" in entry and ip_address(url.hostname or "") in ip_network(entry, strict=False):
                    return entry
        return None

    def _reason_to_leave_out(self, agent: Agent, command: Sequence[str]) -> str | None:
        arguments = [word.partition("=")[0] for word in command[program_position(command) + 1 :]]
        for word in agent.daemon_arguments:
            if word in (arguments if word.startswith("-") else arguments[:1]):
                return f"with `{word}`, {agent.name} leaves its requests to a server that outlives this command."
        for key in () if self.obstacle else agent.network_keys:
            is_handled = key in CA_VARIABLES or key.upper() == "HTTPS_PROXY"
            if source := self._settings.where_set(key, in_environment=not is_handled):
                fix = " Set it in the environment instead." if is_handled else ""
                return f"{key} in {source} gives {agent.name} its own way to the network.{fix}"
        return None
