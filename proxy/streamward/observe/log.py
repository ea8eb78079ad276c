"""Logs one line for each incident, as text for a terminal or as JSON for a collector."""

import json
import logging
import os
import sys
import time
from datetime import UTC, datetime
from typing import Literal, TextIO

from streamward.observe.account import thrown
from streamward.observe.log_sink import Sink
from streamward.observe.text import printable
from streamward.wire.jsonio import Json

logger = logging.getLogger("streamward")

_BAD_VERDICTS = ("failed", "unusable", "unanswered")
_COLOURS = dict.fromkeys(_BAD_VERDICTS, 31) | {
    "clean": 32,
    "mended": 32,
    "refused": 33,
    "client_left": 33,
    "observed": 36,
}
_PURPOSES = {
    "probe": "probe of",
    "proof": "prefill test on",
    "question": "question to",
    "correction": "correction on",
    "mend": "mended request to",
}


def configure(format: Literal["text", "json"] = "text", stream: TextIO | None = None) -> None:
    """Log to `stream`, by default standard error. Libraries' warnings go the same way, so that none blocks."""
    stream, root = stream or sys.stderr, logging.getLogger()
    for earlier in _sinks():
        root.removeHandler(earlier)
        earlier.close()
    coloured = stream.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
    sink = Sink(stream)
    sink.setFormatter(_JsonLines() if format == "json" else _TextLines(coloured))
    root.addHandler(sink)
    logger.setLevel(logging.INFO)


def flush() -> None:
    """Write the lines that are still waiting, before exit. It gives up on a blocked pipe after a second."""
    for sink in _sinks():
        sink.flush()


def dropped_lines() -> int:
    return sum(sink.dropped for sink in _sinks())


def incident(account: Json) -> None:
    """Log a turn's account. The provider's words are left out, as blanking can miss a word and logs travel far."""
    faults, verdict = account["guard_faults"], account["verdict"]
    is_bad = account["outcome"] == "failed" or verdict in _BAD_VERDICTS
    attempts = [{key: value for key, value in attempt.items() if key != "words"} for attempt in account["attempts"]]
    level = logging.ERROR if faults else logging.WARNING if is_bad else logging.INFO
    _event(level, verdict, story(account), {"event": "turn"} | account | {"attempts": attempts})


def story(account: Json) -> str:
    """Tell a turn's account in one line."""
    tense = "would be" if account["mode"] == "observe" else "was"
    notes = [
        ", ".join(account["done"]),
        *(f"race won by {race['winner']} attempt, about {race['tokens']:,} tokens" for race in account["races"]),
        account["seen"] and account["seen"]["looked_whole"] and "the client saw no error",
        account["gave_up_because"] and f"no more {tense} tried: {account['gave_up_because']}",
        *(f"{fault['guard']} threw {fault['exception']} at {fault['at']}" for fault in account["guard_faults"]),
        account["trace_id"] and f"trace {account['trace_id']}",
        account["capture"] and f"capture {account['capture']}",
    ]
    attempts = " -> ".join(attempt_in_words(attempt, account) for attempt in account["attempts"])
    return f"{account['model']} {account['seconds']:.1f}s: {attempts}" + "".join(f" [{one}]" for one in notes if one)


def refusal(request_id: str, status: int, code: str, message: str) -> None:
    fields = {"event": "refusal", "request_id": request_id, "status": status, "code": code}
    _event(logging.WARNING, "refused", f"{status} {code}: {message}", fields)


def _event(level: int, verdict: str, message: str, fields: Json) -> None:
    # Unless the log was asked for, logging's last resort would write warnings to standard error, and could block.
    if logger.hasHandlers():
        logger.log(level, "%s %s %s", fields["request_id"], verdict, message, extra={"fields": fields})


def attempt_in_words(attempt: Json, turn: Json) -> str:
    """Tell one attempt of a turn's account in a few words."""
    status, result = attempt["status"], attempt["result"]
    notes = [
        attempt["origin"] == "provider" and attempt["rule"] and f"rule {attempt['rule']}",
        attempt["code"] and f"code {attempt['code']}",
        attempt["provider_request_id"] and f"provider's id {attempt['provider_request_id']}",
        result == "unanswered" and f"the client left after {attempt['silence']:.0f} s of silence",
        attempt["translated_to"] and f"translated to {attempt['translated_to']}",
        *(f"tool call: {defect.replace('_', ' ')}" for defect in attempt["call_defects"]),
        *(f"{mend['what']}: {mend['why']}" for mend in attempt["mends"]),
    ]
    words = [
        attempt["raced"] is not None and "racing,",
        f"resume by {attempt['resume']} on" if attempt["resume"] else _PURPOSES.get(attempt["purpose"]),
        attempt["upstream"] + ("" if attempt["model"] == turn["model"] else f"/{attempt['model']}"),
        f"{status}, then" if status and status < 300 and result != "ok" else status,
        result,
        any(notes) and f"({', '.join(filter(None, notes))})",
        attempt["detail"] and f'"{attempt["detail"]}"',
    ]
    return " ".join(str(word) for word in words if word)


def _sinks() -> list[Sink]:
    return [handler for handler in logging.getLogger().handlers if isinstance(handler, Sink)]


def _message(record: logging.LogRecord) -> str:
    message = record.getMessage()
    if record.name.partition(".")[0] != logger.name:  # asyncio goes on to quote the objects concerned
        message = f"{record.name}: " + message.partition("\n")[0]
    if record.exc_info and record.exc_info[1]:
        message += " ({exception} at {at})".format_map(thrown(record.exc_info[1]))
    return message


class _TextLines(logging.Formatter):
    def __init__(self, coloured: bool) -> None:
        super().__init__()
        self._coloured = coloured

    def format(self, record: logging.LogRecord) -> str:
        clock, message = time.strftime("%H:%M:%S", time.localtime(record.created)), _message(record)
        if not hasattr(record, "fields"):  # the proxy's own words, such as a mistake in the config, may take lines
            return f"{clock} " + "\n         ".join(map(printable, message.split("\n")))
        request_id, verdict, rest = printable(message).split(" ", 2)
        if self._coloured:
            return f"\x1b[2m{clock} {request_id}\x1b[0m \x1b[1;{_COLOURS.get(verdict, 39)}m{verdict}\x1b[0m {rest}"
        return f"{clock} {request_id} {verdict} {rest}"


class _JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        at = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        line = {"time": at, "level": record.levelname.lower(), "message": _message(record)}
        return json.dumps(line | getattr(record, "fields", {"event": "note"}), separators=(",", ":"))
