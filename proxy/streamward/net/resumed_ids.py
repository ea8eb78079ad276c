"""Keeps the ids of resumed stored replies in a file, so that a restart does not lead a client to half an answer.

Each line is one JSON array: the server with a digest of the caller's credentials, the id that the client has, and what
stands for it. The file holds no text and no key.
"""

import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from tempfile import NamedTemporaryFile

import msgspec

from streamward.net.local import state_folder
from streamward.observe import log
from streamward.turn.commands import Successor
from streamward.turn.resume.stored import MOST_SUCCESSORS

#: A file that grows past this size is cut down to its newer half.
MOST_BYTES = 40 << 20
_LINE = msgspec.json.Decoder(Successor)


def load() -> list[Successor]:
    """Read the latest ids. A file that is missing or cannot be read has none."""
    successors = []
    with suppress(OSError):
        for line in _file().read_bytes().splitlines()[-MOST_SUCCESSORS:]:
            with suppress(msgspec.DecodeError):  # a crash can leave half a line
                successors.append(_LINE.decode(line))
    return successors


def save(successors: Sequence[Successor]) -> None:
    """Append ids to the file, and keep it within its limit. A failure is only logged."""
    try:
        state_folder().mkdir(mode=0o700, parents=True, exist_ok=True)
        with os.fdopen(os.open(_file(), os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600), "wb") as file:
            file.write(b"".join(b"\n" + msgspec.json.encode(successor) for successor in successors))
        if _file().stat().st_size > MOST_BYTES:
            _keep_newer_half()
    except OSError as error:
        log.logger.warning(
            "Cannot write %s (%s), so a restart will forget this resumed reply. Set XDG_STATE_HOME to a "
            "folder that can be written.",
            _file(),
            error.strerror,
        )


def _keep_newer_half() -> None:
    with _file().open("rb") as old, NamedTemporaryFile(dir=state_folder(), delete=False) as new:
        old.seek(-MOST_BYTES // 2, os.SEEK_END)
        old.readline()
        new.write(old.read())
    Path(new.name).replace(_file())


def _file() -> Path:
    return state_folder() / "resumed-ids.jsonl"
