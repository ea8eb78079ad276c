"""The clients, each run as a process with an empty environment, a scratch home and a dummy key.

Their own retries are off, so whatever is mended was mended by the proxy.
"""

import asyncio
import json
import os
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from subprocess import DEVNULL, PIPE

from support.processes import PATIENCE, environment

#: Codex's own shell tool, which the other clients are given too. Only Codex really runs the command.
TOOL = {
    "name": "exec_command",
    "description": "Runs a command.",
    "parameters": {"type": "object", "properties": {"cmd": {"type": "string"}}, "required": ["cmd"]},
}
COMMAND, OUTPUT = "echo high tide at $((6 * 7))", "high tide at 42"
#: Every client's idle timer, in seconds.
IDLE = 3


@dataclass(frozen=True)
class Job:
    installed: Path
    home: Path
    url: str
    model: str
    prompts: tuple[str, ...]
    #: Leave `store` at the Responses API's default.
    stored: bool


@dataclass
class Seen:
    """Everything of one conversation, joined."""

    #: From the deltas, as they came.
    text: str = ""
    #: From the client's final objects.
    final_text: str = ""
    reasoning: str = ""
    commands: list[str] = field(default_factory=list)
    error: str | None = None


@dataclass(frozen=True)
class Client:
    name: str
    package: str
    dialect: str
    converse: Callable[[Job], Awaitable[Seen]]
    shows_reasoning: bool = True
    #: False if it shows a message only once that is complete.
    shows_deltas: bool = True
    can_store: bool = True


class CrashError(Exception):
    pass


async def _output(job: Job, *command: object) -> tuple[int, list[dict]]:
    """The exit status, and the JSON of each line printed."""
    variables = {
        "OPENAI_BASE_URL": job.url,
        "ANTHROPIC_BASE_URL": job.url.removesuffix("/v1"),
        "OLLAMA_HOST": job.url.removesuffix("/v1"),
        "GOOGLE_GEMINI_BASE_URL": job.url.removesuffix("/v1"),
        "GEMINI_API_KEY": "dummy",
        "OPENAI_API_KEY": "dummy",
        "ANTHROPIC_API_KEY": "dummy",
        "DO_NOT_TRACK": "1",
        "LANGSMITH_TRACING": "false",
    }
    process = await asyncio.create_subprocess_exec(
        *map(str, command),
        env=environment(job.home, **variables),
        cwd=job.home,
        stdin=DEVNULL,
        stdout=PIPE,
        stderr=PIPE,
        start_new_session=True,
    )
    try:
        out, err = await asyncio.wait_for(process.communicate(), PATIENCE)
    except TimeoutError:
        raise CrashError(f"still running after {PATIENCE} s") from None
    finally:
        if process.returncode is None:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, 9)
        await process.wait()
    if not out:
        raise CrashError(f"exit status {process.returncode}: {err.decode()[-1000:]}")
    return process.returncode, [json.loads(line) for line in out.splitlines() if line.startswith(b"{")]


async def _agent(job: Job, driver: str, *command: object) -> Seen:
    order = {"driver": driver, "model": job.model, "prompts": job.prompts, "idle": IDLE}
    order |= {"tool": TOOL, "tool_output": OUTPUT, "storage": {} if job.stored else {"store": False}}
    status, lines = await _output(job, *command, json.dumps(order))
    if status:
        raise CrashError(f"exit status {status}")
    return Seen(**lines[-1])


def _node(driver: str) -> Callable[[Job], Awaitable[Seen]]:
    return lambda job: _agent(job, driver, "node", job.installed / "agent.mjs")


def _python(script: str, driver: str) -> Callable[[Job], Awaitable[Seen]]:
    return lambda job: _agent(job, driver, job.installed / "venv/bin/python", job.installed / script)


async def _codex(job: Job) -> Seen:
    settings = (job.installed / "codex.toml").read_text().format(model=job.model, url=job.url, idle_ms=IDLE * 1000)
    (job.home / ".codex").mkdir()
    (job.home / ".codex/config.toml").write_text(settings)
    codex = job.installed / "node_modules/.bin/codex", "exec", "--strict-config", "--json", "--skip-git-repo-check"
    seen = Seen()
    for turn, prompt in enumerate(job.prompts):
        status, events = await _output(job, *codex, *(("resume", "--last") if turn else ()), prompt)
        for item in (event["item"] for event in events if event["type"] == "item.completed"):
            if item["type"] == "agent_message":
                seen.text = seen.final_text = seen.text + item["text"]
            elif item["type"] == "reasoning":
                seen.reasoning += item["text"]
            elif item["type"] == "command_execution":
                seen.commands.append(COMMAND if COMMAND in item["command"] else item["command"])
        if status:
            seen.error = events[-1].get("error", {}).get("message", f"exit status {status}")
            break
    return seen


CLIENTS = (
    Client("openai-chat", "openai", "chat", _node("openai:chat")),
    Client("openai-responses", "openai", "responses", _node("openai:responses")),
    Client("anthropic", "@anthropic-ai/sdk", "messages", _node("anthropic:messages")),
    Client("vercel-chat", "@ai-sdk/openai", "chat", _node("vercel:chat"), shows_reasoning=False),
    Client("vercel-responses", "@ai-sdk/openai", "responses", _node("vercel:responses")),
    Client("vercel-compatible", "@ai-sdk/openai-compatible", "chat", _node("vercel:compatible")),
    Client("vercel-anthropic", "@ai-sdk/anthropic", "messages", _node("vercel:messages")),
    Client("langchain-chat", "langchain-openai", "chat", _python("langchain_agent.py", "chat"), shows_reasoning=False),
    Client("langchain-responses", "langchain-openai", "responses", _python("langchain_agent.py", "responses")),
    Client("ollama-js", "ollama", "ollama", _node("ollama:chat")),
    Client("ollama-python", "ollama (PyPI)", "ollama", _python("native_agent.py", "ollama")),
    Client("gemini-js", "@google/genai", "gemini", _node("gemini:current")),
    Client("gemini-js-1", "google-genai-1", "gemini", _node("gemini:old")),
    Client("gemini-python", "google-genai", "gemini", _python("native_agent.py", "gemini")),
    Client("codex", "@openai/codex", "responses", _codex, shows_deltas=False, can_store=False),
)
