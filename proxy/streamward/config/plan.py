"""What applies to one model: its route, and for each target the rules that concern it."""

import ipaddress
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import groupby
from pathlib import Path
from typing import Literal
from urllib.parse import SplitResult

from streamward.config.rules import Allowance, Prefill, Provider, Rewrite, Rules, Tag, matches
from streamward.config.secret import Secret
from streamward.config.settings import Fields, Limits, Policy, Settings, Upstream
from streamward.wire.dialect import Dialect
from streamward.wire.dialects import DIALECT_NAMED, DIALECTS
from streamward.wire.porting import Api
from streamward.wire.request import History

_UNKNOWN_PROVIDER = Provider(name="unknown")
_PLANS_KEPT = 1024
_LONGEST_MODEL_NAME = 256

Headers = tuple[tuple[str, str], ...]


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


@dataclass(frozen=True, slots=True, eq=False)
class Endpoint:
    """An upstream, or one member of a pool, checked and ready to call."""

    name: str
    url: SplitResult
    settings: Upstream
    #: Its own key, if the proxy holds one.
    secret: Secret | None
    takes_client_key: bool
    #: The upstream's name in the config, which the members of a pool share.
    pool: str = ""
    headers: Headers = field(default=(), repr=False)
    #: The values that environment variables put into `headers`. Each is treated as a credential.
    header_secrets: tuple[str, ...] = field(default=(), repr=False)

    @property
    def key(self) -> str | None:
        return self.secret.reveal() if self.secret else None

    @property
    def needs_client_key(self) -> bool:
        return self.takes_client_key and not self.secret

    @property
    def is_pooled(self) -> bool:
        return self.pool not in ("", self.name)

    @property
    def is_local(self) -> bool:
        """Whether its address is on this machine or a private network."""
        host = self.url.hostname or ""
        try:
            return not ipaddress.ip_address(host).is_global
        except ValueError:
            return "." not in host or host.endswith((".local", ".localhost", ".internal", ".lan"))


@dataclass(frozen=True, slots=True, eq=False)
class Target:
    """One upstream and model, with what the rules know of the two."""

    endpoint: Endpoint
    model: str
    #: The route names another model than the client did.
    renamed: bool
    provider: Provider
    #: A server of the user's own, which may be slow.
    is_local: bool
    #: As the config declares it. Only this decides where an overflow goes, as a host may serve less than a model takes.
    declared_window: int | None
    context_window: int | None
    history: History
    tags: tuple[Tag, ...]
    closer_only: Literal["hold", "live", "off"]
    closer: str
    mid_answer: bool
    rewrites: tuple[Rewrite, ...]
    allowances: tuple[Allowance, ...]
    #: The upstream's, then the route's.
    fields: tuple[Fields, ...]
    #: The APIs that it speaks, the one to translate into first. Empty where nothing says.
    apis: tuple[Dialect, ...] = ()
    #: It has just lacked the path of the client's API, and `apis` is what is being tried instead.
    is_api_guessed: bool = False

    @property
    def key(self) -> tuple[str, str]:
        return self.endpoint.name, self.model


@dataclass(frozen=True, slots=True, eq=False)
class Plan:
    """The settings, rules and targets that apply to requests for one model."""

    policy: Policy
    rules: Rules
    limits: Limits
    targets: tuple[Target, ...]
    #: The position of the route in the config. None when no route matched.
    route: int | None

    def prefill(self, target: Target, headers: Mapping[str, str]) -> Prefill | None:
        """How the target continues a partial message, going by the config, its host or its response headers."""
        provider = target.provider
        if provider is _UNKNOWN_PROVIDER:
            provider = next((known for known in self.rules.providers if _signs(known, headers)), provider)
        prefill = provider.prefill
        return None if prefill is None or matches(prefill.except_models, target.model) else prefill


def _signs(provider: Provider, headers: Mapping[str, str]) -> bool:
    signs = provider.headers.items()
    return any(name.lower() in headers and matches([value], headers[name.lower()]) for name, value in signs)


@dataclass(frozen=True, slots=True)
class RouteEntry:
    """One entry of a route's `to` list, with its upstream looked up."""

    endpoint: Endpoint
    model: str | None = None
    context_window: int | None = None
    fields: Fields | None = None
    api: Api | list[Api] | None = None


@dataclass(frozen=True, slots=True)
class Route:
    """A route of the config, with the top-level sections filled in."""

    patterns: tuple[str, ...]
    entries: tuple[RouteEntry, ...]
    policy: Policy
    rules: Rules
    position: int | None


@dataclass(eq=False, repr=False)
class Config:
    """A loaded config. It never changes; a reload makes another."""

    settings: Settings
    #: Empty only where every client brings its own destination (`config.binding`).
    endpoints: list[Endpoint]
    #: The last one matches every model.
    routes: list[Route]
    host: str = ""
    port: int = 0
    token: str | None = None
    file: Path | None = None
    #: The user's own.
    rule_files: Sequence[Path] = ()
    #: Its clients chose the first endpoint themselves, so their keys are that one's (`config.binding`).
    is_bound: bool = False

    def __post_init__(self) -> None:
        endpoints = self.endpoints
        #: Each upstream's endpoints, by its name.
        self.pools = {name: list(members) for name, members in groupby(endpoints, lambda endpoint: endpoint.pool)}
        self.providers = {endpoint: _provider_of(endpoint, self.routes[-1].rules) for endpoint in endpoints}
        #: For each endpoint that is sent the client's key, whose key that must be. A pool has one vendor.
        self.vendors = {
            member: _vendor_of(members[0], self.providers[members[0]])
            for members in self.pools.values()
            for member in members
            if member.needs_client_key
        }
        #: A client's key could reach one upstream while it is meant for another.
        self.has_choice_of_vendor = bool(self.vendors) and len(self.pools) > 1 and not self.is_bound
        self._plan = lru_cache(_PLANS_KEPT)(self._new_plan)

    def plan(self, model: str, vendor: str | None = None) -> Plan:
        """Return the route and targets for a model. `vendor` issued the client's key, if the key shows that."""
        return self._plan(model[:_LONGEST_MODEL_NAME], vendor)

    def _new_plan(self, model: str, vendor: str | None) -> Plan:
        route = next(route for route in self.routes if matches(route.patterns, model))
        targets = tuple(target_for(entry, model, route.rules) for entry in self.entries_for(route, vendor))
        return Plan(route.policy, route.rules, self.settings.limits, targets, route.position)

    def entries_for(self, route: Route, vendor: str | None = None) -> list[RouteEntry]:
        """List a route's entries, without those that would be sent another vendor's key.

        With no `vendor`, the client's key is taken to be for the first entry that needs it.
        """
        vendors = self.vendors
        leader = next((entry.endpoint for entry in route.entries if entry.endpoint in vendors), None)
        allowed = {vendor, None}
        if self.is_bound:
            allowed = {_vendor_of(self.endpoints[0], self.providers[self.endpoints[0]]), None}
        elif leader and (not vendor or self.takes_any_key(leader)):
            allowed.add(vendors[leader])
        entries = [entry for entry in route.entries if vendors.get(entry.endpoint) in allowed]
        return entries or list(map(RouteEntry, self.pool_of(vendor) if leader else ()))

    def pool_of(self, vendor: str | None) -> list[Endpoint]:
        """Find the upstream that a client with this vendor's key means, where no route says."""
        pools = list(self.pools.values())
        taking = [members for members in pools if self.vendors.get(members[0]) == vendor]
        named = [members for members in pools if self.providers[members[0]].name == vendor]
        return pools[0] if self.is_bound else (taking or named)[0]

    def takes_any_key(self, endpoint: Endpoint) -> bool:
        """Whether it is the user's own server or may be a gateway, so that any vendor's key can be meant for it."""
        return self.providers[endpoint].local or self.providers[endpoint] is _UNKNOWN_PROVIDER


def _provider_of(endpoint: Endpoint, rules: Rules) -> Provider:
    named, url = endpoint.settings.provider, endpoint.url
    for provider in rules.providers:
        if named and provider.name.lower() == named.strip().lower():
            return provider
        if not named and (matches(provider.hosts, url.hostname or "") or matches(provider.hosts, url.netloc)):
            return provider
    return _UNKNOWN_PROVIDER


def _is_local(endpoint: Endpoint, provider: Provider) -> bool:
    """Whether it is the user's own server. A local tunnel to a hosted API is not, if `provider:` says so."""
    return provider.local or (endpoint.is_local and not endpoint.settings.provider)


def _vendor_of(endpoint: Endpoint, provider: Provider) -> str:
    """Name who issues the keys that an endpoint takes. All the user's own servers count as one vendor."""
    if _is_local(endpoint, provider):
        return "local"
    return provider.name if provider is not _UNKNOWN_PROVIDER else endpoint.url.hostname or ""


def apis_of(entry: RouteEntry, provider: Provider) -> tuple[Dialect, ...]:
    """Returns the APIs that the route, the upstream or else the provider's rule says are spoken."""
    if declared := entry.api or entry.endpoint.settings.api:
        return tuple(DIALECT_NAMED[name] for name in ([declared] if isinstance(declared, str) else declared))
    # Behind another host there may be a gateway, which speaks more than the provider does.
    if not (provider.api and matches(provider.hosts, entry.endpoint.url.hostname or "")):
        return ()
    own = [dialect for dialect in DIALECTS if dialect.vendor == provider.name and not dialect.importer]
    return (*(DIALECT_NAMED[name] for name in provider.api), *own)


def target_for(entry: RouteEntry, asked_for: str, rules: Rules) -> Target:
    """Gather what the rules know of a route's entry. `asked_for` is the model that the client named."""
    endpoint, model = entry.endpoint, entry.model or asked_for
    provider = _provider_of(endpoint, rules)
    known = [rule for rule in rules.models if matches(rule.match, model)]
    closer_rule = next((rule for rule in known if rule.closer_only), None)
    histories = (endpoint.settings.history, provider.history, *(rule.history for rule in known))
    declared_window = entry.context_window or endpoint.settings.context_window
    windows = (declared_window, *(rule.context_window for rule in known))
    local = _is_local(endpoint, provider)
    return Target(
        endpoint=endpoint,
        model=model,
        renamed=model != asked_for,
        provider=provider,
        is_local=local,
        declared_window=declared_window,
        context_window=next(filter(None, windows), None),
        history=next((history for history in histories if history), "keep"),
        tags=tuple(tag for tag in rules.tags if not tag.models or matches(tag.models, model)),
        closer_only=closer_rule.closer_only if closer_rule and closer_rule.closer_only else "off",
        closer=closer_rule.closer if closer_rule else "",
        mid_answer=next((rule.mid_answer for rule in known if rule.mid_answer is not None), False),
        rewrites=tuple(rule for rule in rules.rewrites if not rule.models or matches(rule.models, model)),
        fields=tuple(filter(None, (endpoint.settings.fields, entry.fields))),
        apis=apis_of(entry, provider),
        allowances=tuple(
            rule
            for rule in rules.allowances
            if (local or not rule.local) and (not rule.models or matches(rule.models, model))
        ),
    )
