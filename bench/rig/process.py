"""A server in a process of its own, and what it uses."""

import asyncio
import socket
import subprocess
import tempfile
import time
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import psutil

_START_PATIENCE = 180


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


class Process(psutil.Popen):
    """Figures are for the process and all its descendants."""

    log: Path
    start_seconds: float

    def tree(self) -> list[psutil.Process]:
        return [self, *self.children(recursive=True)]

    def cpu_seconds(self) -> float:
        # The id that clock_getcpuclockid(3) gives. It counts every thread in nanoseconds; /proc has only 10 ms ticks.
        return sum(time.clock_gettime(~member.pid << 3 | 2) for member in self.tree())

    def megabytes(self) -> float:
        return sum(int(member.memory_info().rss) for member in self.tree()) / 1e6

    def peak_megabytes(self) -> float:
        status = Path(f"/proc/{self.pid}/status").read_text()
        return int(status.partition("VmHWM:")[2].split()[0]) * 1024 / 1e6

    def descriptors(self) -> int:
        return sum(member.num_fds() for member in self.tree())


@asynccontextmanager
async def running(
    command: Sequence[str | Path], port: int, files: Mapping[str, str], environ: Mapping[str, str]
) -> AsyncIterator[Process]:
    """Runs a command in a scratch home that holds `files`, with only `environ`. Yields once it listens on `port`."""
    with tempfile.TemporaryDirectory() as home, Path(home, "log").open("wb") as log:
        for name, text in files.items():
            Path(home, name).write_text(text)
        began = time.monotonic()
        environ = {"HOME": home, "PATH": "/usr/bin:/bin", **environ}
        process = Process(command, cwd=home, env=environ, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        process.log = Path(log.name)
        try:
            while not _listens(port):
                if process.poll() is not None or time.monotonic() - began > _START_PATIENCE:
                    raise SystemExit(f"{command[0]} did not start:\n{process.log.read_text()[-2000:]}")
                await asyncio.sleep(0.005)
            process.start_seconds = time.monotonic() - began
            yield process
        finally:
            for member in process.tree() if process.poll() is None else []:
                with suppress(psutil.NoSuchProcess):
                    member.kill()
            process.wait()


def _listens(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
