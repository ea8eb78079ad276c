"""Keeps captures on disk, from a thread, under one size limit for the folder and the same again for memory."""

import os
import re
from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from threading import Lock

from streamward.observe.credentials import secrets_of
from streamward.observe.log import logger
from streamward.observe.recorder import Recorder
from streamward.turn.memory import Memory
from streamward.turn.runner import Machine
from streamward.turn.turn import Turn
from streamward.wire.decoder import MEGABYTE
from streamward.wire.jsonio import Json

# No other file is ever deleted.
_NAME = re.compile(r"[0-9a-f]{16}\.(failed|unusable|unanswered|observed|client_left|mended|clean|open)\.json")
_ROUTINE = (".mended.json", ".clean.json")
_SHARE_OF_ONE_TURN = 4
#: Each file's name is kept in memory, so their number has a limit whatever `limits.capture_mb` is.
MOST_FILES = 20_000


@dataclass(slots=True)
class _Files:
    """The names and sizes of one kind of capture, the oldest first."""

    sizes: deque[tuple[str, int]] = field(default_factory=deque)
    total: int = 0


class Folder:
    """A folder of captures. The oldest are deleted first, but failures keep half the room against whole answers."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._failures, self._routine = _Files(), _Files()
        found = [(file.stat(), file.name) for file in path.glob("*.json") if _NAME.fullmatch(file.name)]
        for status, name in sorted(found, key=lambda entry: entry[0].st_mtime_ns):
            self._note(name, status.st_size)

    def write(self, name: str, content: bytes, limit: float) -> None:
        """Write one capture, after deleting as many as the folder needs to stay within `limit` bytes."""
        if len(content) > limit:
            raise OSError("it is larger than limits.capture_mb")
        failures, routine = self._failures, self._routine
        routine_room = limit / 2 - (len(content) if name.endswith(_ROUTINE) else 0)
        while failures.total + routine.total + len(content) > limit:
            self._delete_oldest(routine.total > routine_room or not failures.sizes)
        while len(failures.sizes) + len(routine.sizes) >= MOST_FILES:
            self._delete_oldest(len(routine.sizes) > len(failures.sizes))
        self.path.mkdir(0o700, parents=True, exist_ok=True)
        part = self.path / f".{name}.part"  # so that nobody reads half a file
        try:
            with open(part, "xb", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
                file.write(content)
            part.rename(self.path / name)
        finally:
            with suppress(OSError):
                part.unlink()
        self._note(name, len(content))

    def _delete_oldest(self, is_routine: bool) -> None:
        files = self._routine if is_routine and self._routine.sizes else self._failures
        name, size = files.sizes.popleft()
        files.total -= size
        (self.path / name).unlink(missing_ok=True)

    def _note(self, name: str, size: int) -> None:
        files = self._routine if name.endswith(_ROUTINE) else self._failures
        files.sizes.append((name, size))
        files.total += size


@dataclass(slots=True)
class _Recording:
    recorder: Recorder
    folder: Path
    limit: float
    #: Bytes that it holds in memory.
    size: int = 0


class Captures:
    """The turns that are being recorded, and the files that wait to be written."""

    def __init__(self, memory: Memory) -> None:
        self._memory = memory
        self._recordings: dict[Turn, _Recording] = {}
        self._held, self._lock = 0, Lock()
        self._writer = ThreadPoolExecutor(1, "streamward-capture")
        self._last_write: Future[None] | None = None
        self._folder: Folder | None = None

    def recording(self, machine: Machine, turn: Turn, is_repeat: bool, folder: str) -> Machine:
        """Wrap a turn's machine in one that records its events."""
        recorder = Recorder(machine, turn, self._memory, is_repeat, partial(self._claim, turn))
        self._recordings[turn] = _Recording(recorder, Path(folder), turn.plan.limits.capture_mb * MEGABYTE)
        return recorder

    def discard(self, turn: Turn) -> None:
        if recording := self._recordings.pop(turn, None):
            self._charge(recording, -recording.size)

    def keep(self, turn: Turn, account: Json) -> str | None:
        """Have a turn's capture written, and return the path that it will have. The turn must still be discarded."""
        if (recording := self._recordings.get(turn)) is None:
            return None
        name = f"{account['request_id']}.{account['verdict']}.json"
        if self._held > recording.limit:
            logger.warning("The capture %s was not kept: those before it have not been written yet.", name)
            return None
        self._charge(recording, len(turn.request.body) * len(turn.report.attempts))
        self._last_write = self._writer.submit(self._write, recording, name, dict(account), secrets_of(turn))
        del self._recordings[turn]
        return str(recording.folder / name)

    def flush(self) -> None:
        if self._last_write:
            self._last_write.result()

    def _write(self, recording: _Recording, name: str, account: Json, secrets: list[str]) -> None:
        try:
            if self._folder is None or self._folder.path != recording.folder:
                self._folder = Folder(recording.folder)
            self._folder.write(name, recording.recorder.encoded(account, secrets), recording.limit)
        except OSError as error:
            logger.error("The capture %s was not kept: %s.", recording.folder / name, error.strerror or error)
        except Exception:
            logger.exception("The capture %s was not kept.", recording.folder / name)
        finally:
            self._charge(recording, -recording.size)

    def _claim(self, turn: Turn, size: int) -> bool:
        """Take memory for more of a turn's reply, if the limits leave room."""
        one = self._recordings.get(turn)
        if one is None or one.size + size > one.limit / _SHARE_OF_ONE_TURN or self._held + size > one.limit:
            return False
        self._charge(one, size)
        return True

    def _charge(self, recording: _Recording, size: int) -> None:
        with self._lock:
            recording.size += size
            self._held += size
