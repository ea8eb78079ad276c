"""Plays a capture through a real turn: the same request, targets and replies, with their timing, in simulated time."""

import math
from collections.abc import Iterator
from dataclasses import replace

import msgspec

from streamward.cli.playback import Playback, played
from streamward.config.document import ConfigError
from streamward.config.plan import Config, Endpoint, Plan, RouteEntry, Target, target_for
from streamward.config.rules import Rules
from streamward.config.scope import scope_of
from streamward.config.secret import Secret
from streamward.config.settings import Fields, Policy, Upstream
from streamward.config.upstreams import base_url
from streamward.observe.capture import VERSION, Attempt, Capture, Destination
from streamward.turn.commands import Open
from streamward.turn.deadlines import default_race
from streamward.turn.memory import Memory
from streamward.turn.resume.proof import is_proof_request
from streamward.turn.simulator import Move, Status
from streamward.turn.turn import Turn
from streamward.wire.dialects import DIALECT_NAMED
from streamward.wire.failure import ErrorClass, Failure, Origin
from streamward.wire.jsonio import as_dict, loads

_NOT_CAPTURED = Failure("The capture holds no reply to this attempt.", ErrorClass.TRANSPORT, origin=Origin.CONNECT)
_NO_MORE = Failure("The capture holds no more of this reply.", ErrorClass.TRANSPORT)
# Longer than any default deadline, so that a reply which the proxy closed stays silent until it does so again.
_SILENCE = 7200.0


def is_capture(content: bytes) -> bool:
    return b'"streamward_capture"' in content and content.removeprefix(b"\xef\xbb\xbf").lstrip().startswith(b"{")


def read_capture(content: bytes, name: str) -> Capture:
    try:
        data = as_dict(loads(content.removeprefix(b"\xef\xbb\xbf")))
        if (found := data.get("streamward_capture")) != VERSION:
            fix = f"This release reads version {VERSION}: upgrade it."
            raise ConfigError(f"{name}: a capture of version {found}. {fix}")
        return msgspec.convert(data, Capture)
    except ValueError as error:
        raise ConfigError(f"{name}: not a whole capture ({error}).") from None


def play_capture(capture: Capture, config: Config) -> Playback:
    """Play a capture under the rules of `config`, and under its settings too if it came from a file."""
    unplayed = list(capture.attempts)

    def provider(order: Open) -> Iterator[Move]:
        alike = [one for one in unplayed if (one.purpose == "proof") == is_proof_request(order.body)]
        attempt = next((one for one in alike if (one.upstream, one.model) == order.target.key), None)
        if attempt is None:
            return iter([_NOT_CAPTURED])
        unplayed.remove(attempt)
        return _moves(attempt)

    try:
        turn = _turn(capture, config)
    except ValueError as error:
        raise ConfigError(f"The capture cannot be played: {error}.") from None
    return played(turn, provider, math.inf if capture.client_left is None else capture.client_left)


def _turn(capture: Capture, config: Config) -> Turn:
    dialect = DIALECT_NAMED.get(capture.dialect)
    body = capture.request.read()
    request = dialect and dialect.request(body, as_dict(loads(body)), capture.path)
    if not (dialect and request and capture.targets):
        raise ValueError("it holds no request that this release guards, or no target")
    request.headers, request.is_signed = capture.headers, capture.is_signed
    plan, memory = _plan(capture, config, request.model), Memory()
    for target, known in zip(plan.targets, capture.targets, strict=True):
        if known.skipped:
            health = memory.health.record(target, 0)
            health.state, health.skipped_until = "down", plan.policy.retry.skip_for
        if known.honours_prefill is not None:
            memory.proofs.put(scope_of(request, target), known.honours_prefill)
        for clock, seconds in known.patience.items():
            memory.timings.assume(target, request, clock, seconds / default_race(request, target, clock))
    if capture.is_repeat:
        memory.note_failed(request, 0)
    return Turn(str(capture.incident.get("request_id")), dialect, request, plan, memory, 0, capture.time)


def _plan(capture: Capture, config: Config, model: str) -> Plan:
    """The captured targets are those that the live turn was allowed, so none is left out again for its vendor."""
    plan = config.plan(model)
    policy = plan.policy if config.file else msgspec.convert(capture.policy, Policy)
    return replace(plan, policy=policy, targets=tuple(_target(one, model, plan.rules) for one in capture.targets))


def _target(captured: Destination, model: str, rules: Rules) -> Target:
    name, settings = captured.upstream, msgspec.convert(captured.settings | {"url": captured.url}, Upstream)
    secret = Secret("-", "the capture") if captured.has_own_key else None
    endpoint = Endpoint(name, base_url(captured.url), settings, secret, captured.takes_client_key, name)
    target = target_for(RouteEntry(endpoint, captured.model), model, rules)
    return replace(target, fields=msgspec.convert(captured.fields, tuple[Fields, ...]))


def _moves(attempt: Attempt) -> Iterator[Move]:
    elapsed = 0.0
    for moment in attempt.reply:
        if moment.at > elapsed:
            yield moment.at - elapsed
            elapsed = moment.at
        if moment.status:
            yield Status(moment.status, moment.headers)
        if data := moment.read():
            yield data
        if broke := moment.broke:
            yield Failure(broke.message, broke.kind, broke.status, origin=broke.origin)
        if moment.end:
            return
    yield from (_SILENCE, _NO_MORE)
