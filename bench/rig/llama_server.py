"""A llama.cpp server on loopback, with its parser for tool calls turned off."""

import argparse
import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

import aiohttp

from rig.process import free_port, running


def add_options(parser: argparse.ArgumentParser, model: str) -> None:
    parser.add_argument("server", type=Path, help="llama-server")
    parser.add_argument("model", type=Path, help=f"{model}, as GGUF")
    parser.add_argument("--threads", type=int, default=2)


@asynccontextmanager
async def without_parser(options: argparse.Namespace) -> AsyncIterator[str]:
    """Yields the server's address once the model has loaded."""
    port = free_port()
    llama = [options.server, "-m", options.model, "--host", "127.0.0.1", "--port", str(port), "--skip-chat-parsing"]
    async with running([*llama, "-c", "2048", "-np", "1", "-t", str(options.threads)], port, {}, {}):
        for _ in range(360):
            async with aiohttp.request("GET", f"http://127.0.0.1:{port}/health") as response:
                if response.ok:
                    break
            await asyncio.sleep(0.5)
        else:
            raise SystemExit("The model did not load.")
        yield f"http://127.0.0.1:{port}"
