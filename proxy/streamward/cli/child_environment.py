"""Chooses the variables that send a command's LLM traffic through the proxy, and never to another destination.

A base URL variable outranks an SDK's default and often a tool's own settings, and a request that arrives by it does not
say where it would have gone. So one is set only if it was set already, or the user named its destination. The one
exception is for lack of interception, and holds only for a key that is plainly the vendor's.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from urllib.parse import SplitResult

from streamward.cli.agent_settings import OwnUrl
from streamward.config.binding import origin
from streamward.config.load import builtin_rules
from streamward.config.plan import Endpoint, is_loopback
from streamward.config.rules import matches
from streamward.config.upstreams import base_url, shown


@dataclass(frozen=True, slots=True)
class Sdk:
    """A vendor's SDKs, and the clients that read the same variables."""

    vendor: str
    variables: tuple[str, ...]
    default: SplitResult
    key_variable: str

    def is_own_key(self, key: str) -> bool:
        """Whether a key has a form that only this vendor issues."""
        named = (provider for provider in builtin_rules().providers if provider.name == self.vendor.lower())
        return any(matches(provider.keys, key.strip()) for provider in named)


OPENAI = Sdk("OpenAI", ("OPENAI_BASE_URL", "OPENAI_API_BASE"), base_url("https://api.openai.com/v1"), "OPENAI_API_KEY")
ANTHROPIC = Sdk("Anthropic", ("ANTHROPIC_BASE_URL",), base_url("https://api.anthropic.com"), "ANTHROPIC_API_KEY")
SDKS = (OPENAI, ANTHROPIC)


@dataclass(frozen=True, slots=True)
class Destination:
    """Where the requests to one port go. A port, not a path, says whose key a request carries."""

    url: SplitResult
    #: Set where the port stands in for this SDK's default URL, and so takes only its vendor's keys.
    only_for: Sdk | None = None

    @property
    def is_default(self) -> bool:
        """Whether an SDK goes there with no base URL variable."""
        return any(origin(self.url) == origin(sdk.default) for sdk in SDKS)


@dataclass(slots=True)
class Redirection:
    """The base URL variables to set, each with its destination and its path, and what the user should know of them."""

    variables: dict[str, tuple[Destination, str]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


def redirection(
    environ: Mapping[str, str], upstreams: Sequence[Endpoint], own: Sequence[OwnUrl], intercepting: bool
) -> Redirection:
    """Decides which base URL variables lead to the proxy, and where the requests of each then go."""
    result, first = Redirection(), upstreams[0] if upstreams else None
    given = {name: environ[name] for sdk in SDKS for name in sdk.variables if environ.get(name, "").strip()}
    for name, value in given.items():
        try:
            url = base_url(value)
        except ValueError as error:
            result.notes.append(f"{name} is left as it is: {error}")
            continue
        # Clients differ on whether a base URL holds /v1, so the path stays as the user wrote it.
        is_first = first is not None and origin(first.url) == origin(url) and _same_api(first.url, url)
        result.variables[name] = Destination(first.url if first and is_first else url), url.path
    meant_for = _meant_for(first, result) if first else ()
    for sdk in SDKS:
        named = (
            first if sdk in meant_for else next((e for e in upstreams if origin(e.url) == origin(sdk.default)), None)
        )
        if names := [name for name in sdk.variables if name in given]:
            if first and meant_for:
                unused = f"so its clients do not use {shown(first.url)}. Set it to that URL if they should."
                result.notes.append(f"{names[0]} is set already and keeps its destination, {unused}")
        elif named or (not intercepting and sdk.is_own_key(environ.get(sdk.key_variable, ""))):
            _name_destination(result, sdk, Destination(named.url) if named else Destination(sdk.default, sdk), own)
    return result


def _same_api(one: SplitResult, other: SplitResult) -> bool:
    return one.path.removesuffix("/v1") == other.path.removesuffix("/v1") and other.query in ("", one.query)


def _meant_for(upstream: Endpoint, so_far: Redirection) -> tuple[Sdk, ...]:
    """Returns the SDKs that the first upstream takes over, the likelier first, or none if a variable leads there."""
    if any(destination.url == upstream.url for destination, _ in so_far.variables.values()):
        return ()
    url = upstream.url
    is_anthropic = "anthropic" in f"{url.netloc}{url.path} {upstream.settings.provider}".lower()
    in_order = (ANTHROPIC, OPENAI) if is_anthropic else SDKS
    # A local server may speak both APIs. A hosted one is never handed the key of the other.
    return in_order if upstream.is_local else in_order[:1]


def _name_destination(result: Redirection, sdk: Sdk, destination: Destination, own: Sequence[OwnUrl]) -> None:
    url = destination.url
    if rival := next((o for o in own if sdk.vendor.lower() in o.key.lower() and origin(o.url) != origin(url)), None):
        kept = f"{rival.key} in {rival.source} keeps its destination"
        result.notes.append(f"{kept}, so {sdk.variables[0]} is not set to {shown(url)}.")
        return
    # Anthropic's SDKs add /v1 and the AI SDK does not. The proxy adds the upstream's path, and drops a second /v1.
    path = url.path if sdk is OPENAI else "" if url.path else "/v1"
    for name in sdk.variables[: 1 if destination.only_for else None]:
        result.variables[name] = destination, path


def proxy_exemptions(
    environ: Mapping[str, str], own_ports: Sequence[int], caught: Sequence[str] | None, direct: Sequence[str] = ()
) -> dict[str, str]:
    """Returns the command's NO_PROXY. It reaches the proxy's ports directly, and must not go round the interception.

    `caught` are the patterns of the hosts to guard, or None without interception. `direct` are hosts that need not pass
    the proxy. They are added only if the user has no proxy, since they would then go round that too.
    """
    given = no_proxy_entries(environ)
    proxies = {name.lower() for name, value in environ.items() if value} & {"https_proxy", "http_proxy", "all_proxy"}
    if caught is not None:  # the proxy honours the user's own list when it calls out
        exempt = [entry for entry in given if entry in direct or not _hides(entry, caught)]
        exempt += [*(direct if given == ["*"] or not proxies else ()), *(f"127.0.0.1:{port}" for port in own_ports)]
    elif proxies - {"https_proxy"}:
        exempt = given if given == ["*"] else [*given, "127.0.0.1"]
    else:
        return {}
    return dict.fromkeys(("NO_PROXY", "no_proxy"), ",".join(dict.fromkeys(exempt)))


def no_proxy_entries(environ: Mapping[str, str]) -> list[str]:
    """Returns the hosts and ranges that the user exempts from any proxy."""
    return (environ.get("no_proxy") or environ.get("NO_PROXY") or "").replace(",", " ").split()


def _hides(entry: str, caught: Sequence[str]) -> bool:
    """Whether an entry of NO_PROXY would take a guarded host, or a local server, past the proxy."""
    name = entry.lower().lstrip("*.")
    hosts = [pattern.partition(":")[0] for pattern in caught]
    return not name or is_loopback(name) or matches(hosts, name) or any(host.endswith(f".{name}") for host in hosts)
