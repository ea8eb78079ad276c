"""Keeps captures on disk, from a thread, under one size limit for the folder and the same again for memory."""

import os
import re
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from threading import Lock

from streamward.observe.blanking import secrets_of
from streamward.observe.log import logger
from streamward.observe.recorder import Recorder
from streamward.turn.memory import Memory
from streamward.turn.runner import Machine
from streamward.turn.turn import Turn
from streamward.wire.decoder import MEGABYTE
from streamward.wire.jsonio import Json

# No other file is ever deleted.
_NAME = re.compile(r"[0-9a-f]{16}\.(failed|unanswered|observed|client_left|mended|clean|open)\.json")
_ROUTINE = (".mended.json", ".clean.json")
_SHARE_OF_ONE_TURN = 4


@dataclass(slots=True)
class _Files:
    """Their sizes by name, the oldest first."""

    sizes: dict[str, int] = field(default_factory=dict)
    total: int = 0


class Folder:
    """The oldest captures go first, but those of whole answers may take only half the room from failures."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._failures, self._routine = _Files(), _Files()
        found = [(file.stat(), file.name) for file in path.glob("*.json") if _NAME.fullmatch(file.name)]
        for status, name in sorted(found, key=lambda entry: entry[0].st_mtime_ns):
            self._note(name, status.st_size)

    def write(self, name: str, content: bytes, limit: float) -> None:
        if len(content) > limit:
            raise OSError("it is larger than limits.capture_mb")
        failures, routine = self._failures, self._routine
        routine_room = limit / 2 - (len(content) if name.endswith(_ROUTINE) else 0)
        while failures.total + routine.total + len(content) > limit:
            files = routine if routine.sizes and (routine.total > routine_room or not failures.sizes) else failures
            oldest = next(iter(files.sizes))
            files.total -= files.sizes.pop(oldest)
            (self.path / oldest).unlink(missing_ok=True)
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

    def _note(self, name: str, size: int) -> None:
        files = self._routine if name.endswith(_ROUTINE) else self._failures
        files.sizes[name] = size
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
        recorder = Recorder(machine, turn, self._memory, is_repeat, partial(self._claim, turn))
        self._recordings[turn] = _Recording(recorder, Path(folder), turn.plan.limits.capture_mb * MEGABYTE)
        return recorder

    def discard(self, turn: Turn) -> None:
        if recording := self._recordings.pop(turn, None):
            self._charge(recording, -recording.size)

    def keep(self, turn: Turn, account: Json) -> str | None:
        """Returns the path that the file will have. A turn that is not kept must still be discarded."""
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
        one = self._recordings.get(turn)
        if one is None or one.size + size > one.limit / _SHARE_OF_ONE_TURN or self._held + size > one.limit:
            return False
        self._charge(one, size)
        return True

    def _charge(self, recording: _Recording, size: int) -> None:
        with self._lock:
            recording.size += size
            self._held += size
