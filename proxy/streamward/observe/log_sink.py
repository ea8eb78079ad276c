"""Writes log lines from a thread, so that a pipe which nobody reads stalls no stream."""

import io
import logging
import os
import select
import threading
from queue import SimpleQueue
from typing import TextIO

_LINES_WAITING = 4096
_FLUSH_PATIENCE = 1.0


class Sink(logging.Handler):
    """A log handler that never blocks. When too many lines wait, it drops the new ones and counts them."""

    def __init__(self, stream: TextIO) -> None:
        super().__init__()
        self._stream = stream
        self._queue: SimpleQueue[str | threading.Event | None] = SimpleQueue()
        #: Lines that found the queue full, or that the stream refused.
        self.dropped = 0
        self._untold = 0
        self._stuck: threading.Event | None = None
        threading.Thread(target=self._work, name="streamward-log", daemon=True).start()

    def emit(self, record: logging.LogRecord) -> None:
        if self._queue.qsize() >= _LINES_WAITING:
            self.dropped += 1
            self._untold += 1
            return
        self._tell_of_drops()
        self._queue.put(self.format(record))

    def flush(self) -> None:
        """Wait until the lines are written: for a second at most, and only once for a pipe that stays blocked."""
        if self._stuck is None or self._stuck.is_set():
            self._tell_of_drops()
            self._queue.put(written := threading.Event())
            self._stuck = None if written.wait(_FLUSH_PATIENCE) else written

    def close(self) -> None:
        self.flush()
        self._queue.put(None)
        self._stuck = threading.Event()  # no thread is left to wait for
        super().close()

    def _tell_of_drops(self) -> None:
        if self._untold:
            message = f"{self._untold} log lines were dropped, because the log was not being read."
            self._queue.put(self.format(logging.LogRecord("streamward", logging.WARNING, "", 0, message, None, None)))
            self._untold = 0

    def _work(self) -> None:
        while (item := self._queue.get()) is not None:
            if isinstance(item, threading.Event):
                item.set()
                continue
            try:
                self._write(item + "\n")
            except (OSError, ValueError):  # the reader has gone, or the disk is full
                self.dropped += 1

    def _write(self, line: str) -> None:
        try:
            descriptor = self._stream.fileno()
        except io.UnsupportedOperation:
            self._stream.write(line)
            self._stream.flush()
            return
        # Past the stream's buffer: a thread that blocks inside it keeps its lock, and Python could then not exit.
        rest = line.encode(self._stream.encoding, "backslashreplace")
        while rest:
            try:
                rest = rest[os.write(descriptor, rest) :]
            except BlockingIOError:  # Node, for one, makes the pipes that it shares non-blocking
                select.select([], [descriptor], [])
