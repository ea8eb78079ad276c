"""Says in words which route, rules and timeouts apply to a model, and why."""

from collections.abc import Iterator

from msgspec import structs

from streamward.cli.playback import plain_request, plan_for
from streamward.config.plan import Config, Plan, Target
from streamward.config.rules import Allowance, matches
from streamward.turn.deadlines import allowances_for, default_seconds
from streamward.turn.rate_limits import DEFAULT_WAITS
from streamward.wire.dialects import DEFAULT

_CLOCKS = ("first_output", "idle", "non_streamed")


def explain(config: Config, model: str) -> Iterator[str]:
    """Yield the lines that `check --model` prints."""
    plan = plan_for(config, model)
    policy = plan.policy
    if plan.route is not None:
        pattern = next(pattern for pattern in config.routes[plan.route].patterns if matches([pattern], model))
        route = f"routes[{plan.route}], the first whose pattern matches ({pattern})"
    elif config.settings.routes:
        route = "none matches, so the first upstream"
    else:
        route = "none is given, so the upstreams in order"
    switches = {name: {True: "on", False: "off"}.get(on, on) for name, on in structs.asdict(policy.guards).items()}
    yield f"Model {model}"
    yield f"  route: {route}"
    yield f"  mode: {policy.mode}"
    yield f"  guards: {_listed(switches)}; resume {policy.resume}"
    retry = structs.asdict(policy.retry) | ({"max_wait": DEFAULT_WAITS} if policy.retry.max_wait is None else {})
    yield f"  retry: {_listed(retry)}"
    yield f"  timeouts: {_listed({k: v for k, v in structs.asdict(policy.timeouts).items() if k not in _CLOCKS})}"
    for number, target in enumerate(plan.targets, 1):
        upstream = target.endpoint.name if config.endpoints else "any hosted provider"
        yield f"  target {number}: {upstream}, as {target.model}"
        yield from (f"    {line}" for line in (*_rules(plan, target), *_timeouts(plan, target)))


def _rules(plan: Plan, target: Target) -> Iterator[str]:
    provider, prefill = target.provider, plan.prefill(target, {})
    known_by = "`provider:`" if target.endpoint.settings.provider else "its host"
    yield f"provider: {provider.name}" + (f", known by {known_by}" if provider in plan.rules.providers else "")
    if plan.policy.resume != "off":
        never = plan.policy.resume == "ask" or provider.router or (provider.prefill and not prefill)
        trusted = prefill and prefill.strict and not target.is_local
        method = "asking" if never else "prefill" if trusted else "prefill if a proof request allows, else asking"
        yield f"resumes by: {method}"
    yield f"reasoning in the history: {target.history}"
    if target.context_window:
        yield f"context window: {target.context_window} tokens"
    for rule in plan.rules.models:
        if pattern := next((pattern for pattern in rule.match if matches([pattern], target.model)), None):
            given = {name: getattr(rule, name) for name in ("closer_only", "mid_answer", "history", "context_window")}
            yield f"model rule {pattern}: {_listed({k: v for k, v in given.items() if v is not None})}"
    own_tags = [tag.open for tag in target.tags if tag.models]
    yield f"reasoning tags: {len(target.tags)}" + (f", for this model also {', '.join(own_tags)}" if own_tags else "")
    if target.rewrites:
        yield f"rewrites: {', '.join(rewrite.find for rewrite in target.rewrites)}"


def _timeouts(plan: Plan, target: Target) -> Iterator[str]:
    if not plan.policy.guards.watchdogs:
        yield "no timeouts, as the watchdogs are off"
        return
    request, timeouts = plain_request(DEFAULT, target.model, streamed=True), plan.policy.timeouts
    granted = allowances_for(request, target)
    for clock in _CLOCKS:
        if seconds := getattr(timeouts, clock):
            yield f"{clock}: {seconds:g} s, set in the config, so exact"
            continue
        seconds = default_seconds(request, target, clock)
        source = next((f"allowance {rule.name}" for rule in granted if getattr(rule, clock) == seconds), "the default")
        more = [rule for rule in target.allowances if (getattr(rule, clock) or 0) > seconds]
        yield f"{clock}: {seconds:g} s, by {source}" + "".join(f"; {getattr(r, clock):g} s {_when(r)}" for r in more)
    if plan.policy.race == "on":
        first, idle = (default_seconds(request, target, clock) for clock in ("race_first_output", "race_idle"))
        yield f"a second attempt after: {first:g} s with no output, or {idle:g} s of silence in mid-answer"
    elif plan.policy.race != "off":
        yield f"a second attempt after: {plan.policy.race:g} s of silence, set in the config"


def _when(allowance: Allowance) -> str:
    conditions = (
        allowance.prompt_tokens and f"over {allowance.prompt_tokens} prompt tokens",
        allowance.tools and "with tools",
        allowance.reasoning and "with reasoning on",
    )
    return " and ".join(condition for condition in conditions if condition)


def _listed(settings: dict[str, object]) -> str:
    return ", ".join(
        f"{name} {value:g}" if type(value) is float else f"{name} {value}" for name, value in settings.items()
    )
