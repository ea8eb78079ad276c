"""The `streamward` command as a user runs it: a real process, with an empty environment and a scratch home."""

import asyncio
import os
import re
import sys
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from subprocess import DEVNULL, PIPE

import psutil
from click.testing import CliRunner

from streamward.cli import main

STREAMWARD = (sys.executable, "-m", "streamward")
PATIENCE = 60


def environment(home, **variables):
    return {"PATH": os.environ["PATH"], "HOME": str(home)} | variables


@dataclass
class Running:
    process: asyncio.subprocess.Process

    async def says(self, pattern, on="stdout"):
        """Reads on until a line matches."""
        seen = []
        async with asyncio.timeout(PATIENCE):
            async for line in getattr(self.process, on):
                seen.append(line.decode())
                if found := re.search(pattern, seen[-1]):
                    return found
        raise AssertionError(f"{pattern} never came: {seen} {await self.process.stderr.read()}")

    async def base_url(self):
        return (await self.says(r"base URL: (\S+)"))[1]

    async def ended(self):
        out, err = await asyncio.wait_for(self.process.communicate(), PATIENCE)
        assert b"Traceback" not in err, err.decode()
        return self.process.returncode, out.decode(), err.decode()


@asynccontextmanager
async def started(home, *arguments, **variables):
    process = await asyncio.create_subprocess_exec(
        *STREAMWARD,
        *map(str, arguments),
        env=environment(home, **variables),
        cwd=home,
        stdin=DEVNULL,
        stdout=PIPE,
        stderr=PIPE,
        start_new_session=True,
    )
    try:
        yield Running(process)
    finally:
        if process.returncode is None:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, 9)
        await process.wait()


async def finished(home, *arguments, **variables):
    """The exit status, standard output and standard error."""
    async with started(home, *arguments, **variables) as running:
        return await running.ended()


def invoke(*arguments, **details):
    """In this process, which is quicker, for commands that do not serve. A traceback fails the test."""
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False, **details)


async def until(condition):
    async with asyncio.timeout(PATIENCE):
        while not condition():
            await asyncio.sleep(0.01)


def gated(first, rest, gate: asyncio.Event):
    """A reply's steps, with `rest` kept back until the gate opens."""
    yield from first
    while not gate.is_set():
        yield 0.05
    yield from rest


def has_ended(pid):
    """Whether a process that is no child of this one has exited. Nothing need have reaped it."""
    with suppress(psutil.NoSuchProcess):
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    return True
