"""Makes a checked `Config` of the files, the command line and the environment."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache, reduce
from importlib.resources import files
from importlib.resources.abc import Traversable
from itertools import chain
from pathlib import Path
from typing import Any

import msgspec

from streamward.config.document import ConfigError, Document, Key, suggestion, switch_in
from streamward.config.plan import Config, Endpoint, Route, RouteEntry, is_loopback
from streamward.config.rules import Rules
from streamward.config.settings import Destination, Intercept, Policy, Settings, Upstream
from streamward.config.upstreams import Surroundings, base_url, members_of

_DEFAULT_CAPTURES = "captures"


def read_rules(*paths: Traversable) -> Rules:
    """Read rule files into one set of rules, in which an earlier file's come first."""
    return reduce(Rules.then, (msgspec.convert(Document(path, Rules).data, Rules) for path in paths), Rules())


def builtin_rule_files() -> list[Traversable]:
    found = (file for file in files("streamward.rules").iterdir() if file.name.endswith(".yaml"))
    return sorted(found, key=lambda file: file.name)


@cache
def builtin_rules() -> Rules:
    return read_rules(*builtin_rule_files())


@dataclass(frozen=True, kw_only=True)
class Options:
    """What the command line says. It wins over the file."""

    #: Replaces the URL of the file's first upstream.
    upstream: str | None = None
    host: str | None = None
    port: int | None = None
    #: For every route that has none of its own.
    mode: str | None = None
    #: Consulted before all others.
    rules: Sequence[Path] = ()
    intercept_port: int | None = None
    intercept_hosts: Sequence[str] = ()
    #: A folder, or a word such as `off`.
    capture: str | Path | None = None
    needs_upstream: bool = True


def upstream_option(text: str) -> str:
    """Check the value of `--upstream`, and return it as a base URL."""
    try:
        return base_url(text).geturl()
    except ValueError as error:
        raise ConfigError(f"--upstream: {error}") from None


def load(file: Path | None = None, *, environ: Mapping[str, str] = os.environ, **options: Any) -> Config:
    """Load and check a config, or raise `ConfigError`. `options` are the fields of `Options`."""
    return _Loader(file, environ, Options(**options)).config()


class _Loader:
    def __init__(self, file: Path | None, environ: Mapping[str, str], options: Options) -> None:
        self._file, self._environ, self._options = file, environ, options
        self._document = Document(file, Settings) if file else None
        self._data = self._document.data if self._document else {}
        if options.mode:
            self._data["mode"] = options.mode
        self._settings = msgspec.convert(self._data, Settings)
        self._around = Surroundings(environ, file.parent if file else Path(), self._mistake)
        self._first_rules = read_rules(*options.rules)
        #: Every rule file that the config names.
        self._rule_files = list(options.rules)

    def config(self) -> Config:
        options = self._options
        settings = msgspec.structs.replace(self._settings, intercept=self._intercept(), capture=self._capture())
        shared_rules = self._rules(settings.rules, ("rules",)).then(builtin_rules())
        rules = self._first_rules.then(shared_rules)
        pools = self._pools(rules)
        if not pools and options.needs_upstream and settings.intercept.port is None:
            fix = "Give --upstream URL, or `upstreams: {main: {url: https://api.openai.com/v1}}` in a config file."
            raise self._mistake(("upstreams",), f"no upstream is named. {fix}")
        routes = [self._route(position, pools, shared_rules) for position in range(len(settings.routes))]
        # Without routes the upstreams are a failover list. With them, an unmatched model goes where it would have gone.
        rest = chain(*list(pools.values())[: 1 if routes else None])
        routes.append(Route(("*",), tuple(map(RouteEntry, rest)), settings, rules, None))
        listen_host, listen_port = self._listen()
        host = options.host.strip("[]") if options.host else listen_host
        port = listen_port if options.port is None else options.port
        upstreams, rule_files = list(chain(*pools.values())), list(dict.fromkeys(self._rule_files))
        return Config(settings, upstreams, routes, host, port, self._token(host), self._file, rule_files)

    def _intercept(self) -> Intercept:
        given, options = self._settings.intercept, self._options
        hosts = []
        for position, written in enumerate(options.intercept_hosts or given.hosts):
            host = written.strip().lower().removeprefix("https://").partition("/")[0]
            if not re.fullmatch(r"[\w*?.:\[\]-]+", host) or written.strip().lower().startswith("http://"):
                problem = f"`{written}` is not an HTTPS host. Write it like api.openai.com, *.example.com or llm:8443."
                if options.intercept_hosts:
                    raise ConfigError(f"--intercept-host: {problem}")
                raise self._mistake(("intercept", "hosts", position), problem)
            hosts.append(re.sub(r"[\[\]]", "", host))
        port = given.port if options.intercept_port is None else options.intercept_port
        ca_dir = given.ca_dir and str(self._around.located(given.ca_dir, ("intercept", "ca_dir")))
        return Intercept(port, hosts, ca_dir)

    def _capture(self) -> str | None:
        """The folder for captures, or None if they are off."""
        around, named = self._around, self._settings.capture or ""
        if self._options.capture is not None:
            around = Surroundings(self._environ, Path(), lambda _, problem: ConfigError(f"--capture: {problem}"))
            named = str(self._options.capture)
        if (switch := switch_in(named)) is False:
            return None
        folder = around.located(_DEFAULT_CAPTURES if switch else named, ("capture",)).absolute()
        nearest = next(place for place in (folder, *folder.parents) if os.access(place, os.F_OK))
        if not (nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)):
            cause = f"{nearest} is not a folder that this user may write in"
            raise around.mistake(("capture",), f"captures cannot be written to {folder}, as {cause}.")
        return str(folder)

    def _mistake(self, key: Key, problem: str) -> ConfigError:
        return self._document.mistake(key, problem) if self._document else ConfigError(problem)

    def _listen(self) -> tuple[str, int]:
        found = re.fullmatch(r"(?:(?:http://)?\[?(.*?)]?:)?(\d{1,5})/?", self._settings.listen.strip())
        if not found or int(found[2]) > 65535:
            raise self._mistake(("listen",), f"`{self._settings.listen}` is not host:port. Write 127.0.0.1:8741.")
        return found[1] or "127.0.0.1", int(found[2])

    def _token(self, host: str) -> str | None:
        access = self._settings.access
        if access.token_env:
            return self._around.variable(access.token_env, ("access", "token_env")).reveal()
        token = self._environ.get("STREAMWARD_TOKEN", "").strip() or None
        if not (token or access.allow_anonymous or is_loopback(host)):
            raise self._mistake(
                ("listen",),
                f"{host} can be reached from other machines, so it needs an access token. Set STREAMWARD_TOKEN, "
                "or put `access: {allow_anonymous: true}` in the config to do without.",
            )
        return token

    def _rules(self, names: list[str], key: Key) -> Rules:
        paths = [self._around.file(name, (*key, position)) for position, name in enumerate(names)]
        self._rule_files += paths
        return read_rules(*paths)

    def _pools(self, rules: Rules) -> dict[str, list[Endpoint]]:
        first_url = self._options.upstream
        given = self._settings.upstreams or ({"main": first_url} if first_url else {})
        pools: dict[str, list[Endpoint]] = {}
        for name, entry in given.items():
            settings = entry if isinstance(entry, Upstream) else Upstream(entry)
            if first_url and not pools:
                settings = msgspec.structs.replace(settings, url=upstream_option(first_url))
            pools[name] = members_of(name, settings, not pools, rules, self._around)
            if taken := [member.name for member in pools[name] if member.name != name and member.name in given]:
                problem = f"is also the name of a member of `{name}`. Rename it."
                raise self._mistake(("upstreams", taken[0]), problem)
        return pools

    def _route(self, position: int, pools: dict[str, list[Endpoint]], rules: Rules) -> Route:
        written, key = self._settings.routes[position], ("routes", position)
        by_name = {name.lower(): members for name, members in pools.items()} | pools
        entries = []
        for at, entry in enumerate(written.to or list(pools)[:1]):
            to = Destination(entry) if isinstance(entry, str) else entry
            members = by_name.get(to.upstream) or by_name.get(to.upstream.strip().lower())
            if members is None:
                problem = f"there is no upstream `{to.upstream}`. {suggestion(to.upstream, pools)}"
                raise self._mistake((*key, "to", at), problem)
            entries += [RouteEntry(member, to.model, to.context_window, to.fields, to.api) for member in members]
        policy = msgspec.convert(_overlay(self._data, self._data["routes"][position]), Policy)
        own_rules = self._first_rules.then(self._rules(written.rules, (*key, "rules")))
        return Route(tuple(map(str.strip, written.model)), tuple(entries), policy, own_rules.then(rules), position)


def _overlay(top: dict[str, Any], route: dict[str, Any]) -> dict[str, Any]:
    """Lay a route's sections over the top-level ones, key by key."""
    merged = {name: top[name] for name in Policy.__struct_fields__ if name in top}
    for name in route.keys() & set(Policy.__struct_fields__):
        merged[name] = merged.get(name, {}) | route[name] if isinstance(route[name], dict) else route[name]
    return merged
