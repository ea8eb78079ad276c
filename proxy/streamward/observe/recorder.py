"""Notes the events of a turn as they happen, and makes a capture of them if it turns out to be an incident."""

import time
from collections.abc import Callable, Collection, Mapping
from io import BytesIO
from typing import Any
from urllib.parse import parse_qsl, urlencode

import msgspec

from streamward.config.plan import Target
from streamward.config.scope import scope_of
from streamward.config.settings import Policy
from streamward.config.upstreams import shown
from streamward.observe import capture
from streamward.observe.credentials import CREDENTIAL, masker
from streamward.observe.text import printable
from streamward.turn import events
from streamward.turn.commands import Command, Open
from streamward.turn.deadlines import default_race
from streamward.turn.memory import Memory
from streamward.turn.runner import Machine
from streamward.turn.turn import Turn
from streamward.wire.jsonio import Json, dumps_whole, loads

#: Besides those that choose a dialect's version and betas, these are all of the client's headers that are kept.
_CLIENT_HEADERS = ("user-agent", "originator")
_EVENT_OVERHEAD = 160


class Recorder:
    """Wraps a `Machine`, and keeps its events and requests. `claim` is asked for the memory, and may refuse."""

    def __init__(self, machine: Machine, turn: Turn, memory: Memory, is_repeat: bool, claim: Callable[[int], bool]):
        self._handle, self._turn, self._claim = machine.handle, turn, claim
        self._events: list[events.Event] = []
        self._orders: list[tuple[float, Open]] = []
        self._time, self._is_repeat, self._truncated = time.time(), is_repeat, False
        self._targets = [_destination(target, turn, memory) for target in turn.plan.targets]

    def handle(self, event: events.Event) -> list[Command]:
        if type(event) is events.Received and not self._truncated:
            self._truncated = not self._claim(len(event.data) + _EVENT_OVERHEAD)
        if not self._truncated:
            self._events.append(event)
        commands = self._handle(event)
        self._orders += [(event.now, command) for command in commands if type(command) is Open]
        return commands

    def encoded(self, account: Json, secrets: list[str]) -> bytes:
        """Make the capture's file. The turn must be over, and then any thread may call this."""
        from importlib.metadata import version  # which would slow every start

        turn, request, mask = self._turn, self._turn.request, masker(secrets)
        left = (event.now - turn.report.started for event in self._events if type(event) is events.ClientLeft)
        policy = {name: getattr(turn.plan.policy, name) for name in Policy.__struct_fields__ if name != "rules"}
        if any(target.endpoint.is_pooled for target in turn.plan.targets):  # its order is not the config's
            tried = [order.target.endpoint.name for _, order in self._orders]
            self._targets.sort(key=lambda one: tried.index(one.upstream) if one.upstream in tried else len(tried))
        for target in self._targets:
            target.fields = loads(mask(dumps_whole(target.fields)))
        kept = (*turn.dialect.option_headers, *_CLIENT_HEADERS)
        whole = capture.Capture(
            streamward_capture=capture.VERSION,
            streamward_version=version("streamward"),
            incident=account,
            time=self._time,
            dialect=turn.dialect.name,
            policy=policy,
            targets=self._targets,
            is_repeat=self._is_repeat,
            is_signed=request.is_signed,
            path=_with_options_only(request.path, turn.dialect.option_parameters),
            headers=_safe({name: request.headers[name] for name in kept if name in request.headers}, mask),
            request=_payload(mask(request.body)),
            attempts=[self._attempt(opened, order, mask) for opened, order in self._orders],
            client_left=next(left, None) if turn.report.outcome == "client_left" else None,
            truncated=self._truncated,
        )
        return msgspec.json.format(dumps_whole(msgspec.to_builtins(whole)), indent=1) + b"\n"

    def _attempt(self, opened: float, order: Open, mask: Callable[[bytes], bytes]) -> capture.Attempt:
        report, record = self._turn.report, self._turn.report.attempts[order.attempt]
        own = [event for event in self._events if getattr(event, "attempt", order.attempt) == order.attempt]
        # They are masked as one, since a key may lie across two chunks.
        body = BytesIO(mask(b"".join(event.data for event in own if type(event) is events.Received)))
        reply = []
        for event in own:
            moment = capture.Moment(at=round(event.now - opened, 6))
            if type(event) is events.Answered:
                moment.status, moment.headers = event.status, _safe(event.headers, mask)
            elif type(event) is events.Received:
                moment.write(body.read(len(event.data)))
            elif type(event) is events.Ended or (type(event) is events.Aborted and record.dropped == event.now):
                moment.end = True
                if event.failure:
                    moment.broke = msgspec.convert(event.failure, capture.Break, from_attributes=True)
            else:
                continue
            reply.append(moment)
        return capture.Attempt(
            upstream=record.upstream,
            model=record.model,
            purpose=record.purpose,
            start=round(opened - report.started, 6),
            request=None if order.body is self._turn.request.body else _payload(mask(order.body)),
            reply=reply,
        )


def _destination(target: Target, turn: Turn, memory: Memory) -> capture.Destination:
    endpoint, given = target.endpoint, target.endpoint.settings
    settings: dict[str, Any] = {
        "provider": given.provider,
        "history": given.history,
        "context_window": target.declared_window,
    }
    settings["api"] = [dialect.name for dialect in target.apis if dialect.importer and turn.dialect not in target.apis]
    request, started = turn.request, turn.report.started
    shares = {
        clock: memory.timings.share(target, request, clock, started) for clock in ("opening", "first_output", "idle")
    }
    return capture.Destination(
        upstream=endpoint.name,
        url=shown(endpoint.url),
        model=target.model,
        settings={name: value for name, value in settings.items() if value},
        fields=list(msgspec.to_builtins(target.fields)),
        has_own_key=endpoint.secret is not None,
        takes_client_key=endpoint.takes_client_key,
        skipped=memory.health.is_skipped(target, started, may_try_suspect=True),
        honours_prefill=memory.proofs.get(scope_of(request, target), started),
        patience={clock: share * default_race(request, target, clock) for clock, share in shares.items() if share != 1},
    )


def _with_options_only(path: str, options: Collection[str]) -> str:
    """Leave out of a path's query all that is not one of the dialect's options, as any of it may be a key."""
    path, _, query = path.partition("?")
    query = urlencode([(name, value) for name, value in parse_qsl(query) if name in options])
    return f"{path}?{query}" if query else path


def _payload(data: bytes) -> capture.Payload:
    (payload := capture.Payload()).write(data)
    return payload


def _safe(headers: Mapping[str, str], mask: Callable[[bytes], bytes]) -> dict[str, str]:
    kept = ((name.lower(), printable(value)) for name, value in headers.items() if not CREDENTIAL.search(name))
    return {name: mask(value.encode()).decode() for name, value in kept}
