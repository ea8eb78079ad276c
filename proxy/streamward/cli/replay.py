"""The `replay` command, which shows what the guards make of a saved reply or a capture."""

import json
import sys
from collections.abc import Iterator
from datetime import UTC, datetime
from difflib import unified_diff
from pathlib import Path
from typing import Any, BinaryIO

import click

from streamward.cli.options import config_options
from streamward.cli.playback import (
    Playback,
    answer_in,
    last_try,
    parts_in,
    plain_request,
    plan_for,
    play,
)
from streamward.cli.recording import Recording
from streamward.cli.replay_capture import is_capture, play_capture, read_capture
from streamward.config.document import ConfigError, suggestion
from streamward.config.load import load
from streamward.config.plan import Config
from streamward.config.settings import Limits
from streamward.observe.account import account
from streamward.observe.capture import Capture
from streamward.observe.log import attempt_in_words
from streamward.observe.text import printable, repair_in_words, shortened
from streamward.turn.simulator import Status
from streamward.wire.decoder import MEGABYTE
from streamward.wire.dialect import Dialect
from streamward.wire.dialects import DIALECT_NAMED
from streamward.wire.failure import Failure, told_in_bytes
from streamward.wire.jsonio import Json, as_dict, as_dicts, as_int, loads, object_in
from streamward.wire.request import Request

_CHUNK = 4096
_LINES_OF_DIFF = 80


@click.command()
@click.argument("saved", metavar="FILE", type=click.File("rb"))
@config_options
@click.option("--model", metavar="NAME", help="The model whose rules apply.  [default: the one that the reply names]")
@click.option("--provider", metavar="NAME", help="The provider whose rules apply.")
@click.option("--status", type=click.IntRange(200, 599), metavar="N", help="The HTTP status, if FILE does not hold it.")
@click.option("--request", "asked", type=click.File("rb"), metavar="FILE", help="The JSON body of the request.")
@click.option("--dialect", "dialect_name", type=click.Choice(DIALECT_NAMED), help="[default: found from the reply]")
@click.option("--wire", is_flag=True, help="Write only the bytes that the client would get.")
def replay(
    saved: BinaryIO,
    file: Path | None,
    model: str | None,
    provider: str | None,
    status: int | None,
    asked: BinaryIO | None,
    dialect_name: str | None,
    wire: bool,
    **options: Any,
) -> None:
    """Put a saved reply or a capture through the guards: what the client would get, and why.

    FILE is a stream, a JSON reply or an error, with or without its head (curl -i), or a file that --capture wrote;
    - reads standard input. Nothing is sent anywhere.
    """
    config = load(file, needs_upstream=False, **options)
    known = [rule.name.lower() for route in config.routes for rule in route.rules.providers]
    if provider and provider.lower() not in known:
        raise ConfigError(f"--provider: no rule knows it. {suggestion(provider, dict.fromkeys(known))}")
    content = _read(saved, config.settings.limits)
    if is_capture(content):
        if model or provider or status or asked or dialect_name:
            fix = "Use only --config or --rules."
            raise ConfigError(f"{saved.name}: a capture holds its own request and targets. {fix}")
        _replay_capture(read_capture(content, saved.name), config, wire)
        return
    recording = _recording(content, status, saved)
    dialect = DIALECT_NAMED[dialect_name] if dialect_name else recording.dialect
    streamed = recording.is_stream or recording.status >= 300
    request = plain_request(dialect, model or recording.model, streamed, recording.body)
    if asked:
        request = _request(asked, dialect, request.path)
    plan = plan_for(config, model or request.model, provider)
    chunks = [recording.body[start : start + _CHUNK] for start in range(0, len(recording.body), _CHUNK)]
    head = Status(recording.status, recording.headers)
    first, last = (play(dialect, request, each, chunks, head) for each in (plan, last_try(plan)))
    if wire:
        sys.stdout.buffer.write(last.body)
        return
    kind = "stream" if recording.is_stream else "error" if recording.status >= 300 else "reply"
    lines = [
        ("Read", f"{dialect.name} {kind}, status {recording.status}, model {model or request.model or 'not named'}"),
        *_verdict(first, last),
        *_markers(last, recording.body),
        *_mends_of(first),
        *_received(last),
    ]
    _print(lines)


def _replay_capture(capture: Capture, config: Config, wire: bool) -> None:
    now = play_capture(capture, config)
    if wire:
        sys.stdout.buffer.write(now.body)
        return
    dialect, request, then, told = now.turn.dialect, now.turn.request, capture.incident, account(now.turn)
    when = datetime.fromtimestamp(capture.time, UTC).strftime("%Y-%m-%d %H:%M:%S UTC")
    is_same = _summary(then) == _summary(told)
    lines = [("Read", f"capture of {then.get('request_id')}, {dialect.name}, model {request.model}, {when}")]
    if capture.truncated:
        lines.append(("Note", "The replies passed the size limit, so the capture lacks their ends."))
    if not is_same:
        lines.append(("Captured", _summary(then)))
    for number, attempt in enumerate(told["attempts"], 1):
        words = f"\nThe provider said: {attempt['words']}" if attempt["words"] else ""
        span = f"{attempt['start']:.1f}-{attempt['end']:.1f} s"
        lines.append((f"Attempt {number}", f"{span}, {attempt_in_words(attempt, told)}{words}"))
    lines.append(("Verdict", f"{told['verdict']}, {'as' if is_same else 'which differs from what was'} captured"))
    lines += [("Repairs", ", ".join(told["done"])), ("Gave up", told["gave_up_because"])]
    sent = [one.request.read() if one.request else request.body for one in capture.attempts]
    if not (mends := _mends_of(now)) and (mends := _mends(then, request.body, sent)):
        lines.append(("Note", "The live turn made the mends below, and this one did not."))
    lines += mends
    if now.head.status:
        lines += _received(now)
    _print([line for line in lines if line[1]])


def _summary(told: Json) -> str:
    """Sum a turn up, for comparison with its replay. Mends are left out, as the live turn may have remembered them."""
    attempts = " -> ".join(f"{one.get('upstream')} {one.get('result')}" for one in as_dicts(told.get("attempts")))
    repairs = [str(repair) for repair in told.get("repairs") or () if repair not in ("mend", "history")]
    verdict = "whole" if told.get("verdict") in ("clean", "mended") else told.get("verdict")
    return f"{verdict}: {attempts}" + (f" [{', '.join(map(repair_in_words, repairs))}]" if repairs else "")


def _mends_of(turn: Playback) -> list[tuple[str, str]]:
    return _mends(account(turn.turn), turn.turn.request.body, [order.body for order in turn.requests])


def _mends(told: Json, asked: bytes, sent: list[bytes]) -> list[tuple[str, str]]:
    """Describe the mended request that was taken, or else the first, with a diff against the client's."""
    mended = [(one, body) for one, body in zip(as_dicts(told.get("attempts")), sent, strict=False) if one.get("mends")]
    if not mended:
        return []
    taken = [pair for pair in mended if (as_int(pair[0].get("status")) or 0) < 400] or mended[:1]
    attempt, body = min(reversed(taken), key=lambda pair: bool(pair[0].get("resume")))  # a resume changes more
    before, after = (json.dumps(object_in(one), indent=1, ensure_ascii=False).split("\n") for one in (asked, body))
    changes = [shortened(line, 160) for line in unified_diff(before, after, n=2, lineterm="")][2:]
    if len(changes) > _LINES_OF_DIFF:
        changes[_LINES_OF_DIFF:] = [f"and {len(changes) - _LINES_OF_DIFF:,} more lines"]
    lines = [("Mend", f"{one.get('what')} ({one.get('name')}): {one.get('why')}") for one in as_dicts(attempt["mends"])]
    return [*lines, ("Request", "\n".join(changes) or "only its headers changed")]


def _print(lines: list[tuple[str, str]]) -> None:
    for label, words in lines:
        click.echo(f"{label + ':':<10} " + "\n           ".join(map(printable, words.split("\n"))))


def _read(saved: BinaryIO, limits: Limits) -> bytes:
    content = saved.read(_CHUNK)
    if b"\0" in content[:200]:
        raise ConfigError(f"{saved.name}: not UTF-8 text. Save it with `curl -i --compressed -o FILE`.")
    key = "capture_mb" if is_capture(content) else "held_mb"
    megabytes: float = getattr(limits, key)
    content += saved.read(int(megabytes * MEGABYTE))
    if len(content) > megabytes * MEGABYTE:
        raise ConfigError(f"{saved.name}: over {megabytes:g} MB, the limit set by limits.{key}.")
    return content


def _recording(content: bytes, status: int | None, saved: BinaryIO) -> Recording:
    recording = Recording.read(content)
    is_json = recording.body.lstrip()[:1] in (b"{", b"[")
    if not (status or recording.is_stream or is_json or recording.headers or recording.status >= 300):
        raise ConfigError(f"{saved.name}: holds neither events nor JSON. If it is an error's body, give --status.")
    recording.status = status or recording.status
    return recording


def _request(asked: BinaryIO, dialect: Dialect, path: str) -> Request:
    body = asked.read()
    try:
        request = dialect.request(body, as_dict(loads(body)), path)
    except ValueError as error:
        raise ConfigError(f"{asked.name}: not valid JSON ({error}).") from None
    if request is None:
        raise ConfigError(f"{asked.name}: not a request that the {dialect.name} dialect guards. Check --dialect.")
    return request


def _verdict(first: Playback, last: Playback) -> Iterator[tuple[str, str]]:
    """Judge a reply. `first` was played with the route's retries, and `last` with none."""
    attempt, repairs = first.report.attempts[0], last.report.repairs
    if attempt.error:
        by_status = "no rule: the status decided" if attempt.status != 200 else "no rule matched"
        why = f"by rule {attempt.rule}" if attempt.rule else attempt.detail or by_status
        yield "Verdict", f"{attempt.error}, {why}" + (f". {attempt.detail}" if attempt.rule and attempt.detail else "")
        yield "Next", _next_step(first)
    else:
        yield "Verdict", "mended" if repairs else "healthy: no guard changed it"
    if repairs:
        yield "Repairs", ", ".join(map(repair_in_words, sorted(repairs)))


def _markers(last: Playback, reply: bytes) -> Iterator[tuple[str, str]]:
    """Name the tag and rewrite rules whose text the provider sent and the client did not get."""
    turn, target = last.turn, last.turn.plan.targets[0]
    sent, got = (answer_in(turn.dialect, turn.request, body).text for body in (reply, last.body))

    def is_gone(marker: str) -> bool:
        return sent.lower().count(marker.lower()) > got.lower().count(marker.lower())

    tags = [f"tag {tag.open}" for tag in target.tags if is_gone(tag.open)]
    closer = [f"closer {target.closer}"] if not tags and target.closer_only != "off" and is_gone(target.closer) else []
    if markers := [*tags, *closer, *(f"rewrite {rule.find}" for rule in target.rewrites if is_gone(rule.find))]:
        yield "Rules", ", ".join(markers)


def _next_step(turn: Playback) -> str:
    step = next((later for later in turn.report.attempts[1:] if later.purpose != "proof"), None)
    if step is None:
        return "nothing more is tried"
    words = f"resume by {step.resume}" if step.resume else step.purpose
    if turn.report.attempts[1].purpose == "proof":
        words = f"resume by prefill if a proof request allows, else by {step.resume}"
    where = f" to {step.upstream}" if step.upstream != turn.report.attempts[0].upstream else ""
    return f"the proxy goes on with: {words}{where}. Should that fail too, the client gets what follows."


def _received(result: Playback) -> Iterator[tuple[str, str]]:
    """Describe what the client got."""
    head, body, dialect, request = result.head, result.body, result.turn.dialect, result.turn.request
    answer = answer_in(dialect, request, body)
    yield "Status", str(head.status)
    calls = [("Tool call", f"{name}({arguments})") for name, arguments in answer.calls.values()]
    yield from (line for line in [("Reasoning", answer.reasoning), ("Answer", answer.text), *calls] if line[1])
    if head.status >= 300:
        yield "Error", told_in_bytes(body).message
    elif result.report.error:
        failures = (part for part in parts_in(dialect, request, body) if isinstance(part, Failure))
        yield "Error", next((failure.message for failure in failures), result.report.error.value)
    elif answer.finish:
        yield "Finish", answer.finish
