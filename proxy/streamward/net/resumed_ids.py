"""Keeps the ids of resumed stored replies in a file, so that a restart does not lead a client to half an answer."""

import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import msgspec

from streamward.net.local import state_folder
from streamward.observe import log
from streamward.turn.resume.stored import MOST_SUCCESSORS, Successor

_LINE = msgspec.json.Decoder(Successor)


def load() -> list[Successor]:
    resumed_replies = []
    with suppress(OSError):  # most processes never write one
        lines = _file().read_bytes().splitlines(keepends=True)
        for line in lines[-MOST_SUCCESSORS:]:
            with suppress(msgspec.DecodeError):  # a crash can leave half a line
                resumed_replies.append(_LINE.decode(line))
        if len(lines) > 2 * MOST_SUCCESSORS:
            _file().write_bytes(b"".join(lines[-MOST_SUCCESSORS:]))
    return resumed_replies


def save(resumed_replies: Sequence[Successor]) -> None:
    try:
        state_folder().mkdir(mode=0o700, parents=True, exist_ok=True)
        with os.fdopen(os.open(_file(), os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600), "wb") as file:
            file.write(b"".join(b"\n" + msgspec.json.encode(successor) for successor in resumed_replies))
    except OSError as error:
        log.logger.warning(
            "Cannot write %s (%s), so a restart will forget this resumed reply. Set XDG_STATE_HOME to a "
            "folder that can be written.",
            _file(),
            error.strerror,
        )


def _file() -> Path:
    """One JSON array to a line: the server, the id that the client has, and what stands for it. No content."""
    return state_folder() / "resumed-ids.jsonl"
