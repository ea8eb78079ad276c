"""Claude Code and Codex as a developer uses them: in a terminal, with their daemons, with and without `run` in turn."""

import asyncio
import json
import re
import shlex
from dataclasses import dataclass, replace
from pathlib import Path

from clients.agents.setups import Setup, claude, codex
from clients.agents.task import ANSWER, KEY, Chat
from clients.agents.trial import providers, settle_in
from support.processes import STREAMWARD

_PATIENCE = 60
_ENDED, _GUARDED = "[ended with ", "1 mended"


@dataclass(frozen=True)
class Use:
    """One start of an agent, with one prompt."""

    #: What the screen shows when the agent takes a prompt, and what is typed to leave. None if it is an argument.
    ready: str | None = None
    leave: str = ""
    arguments: tuple[str, ...] = ()
    #: What `run` must say. None for a use without `run`.
    says: str | None = None
    #: It leaves a daemon that still has the proxy's variables.
    leaves_daemon: bool = False

    def under_run(self, says=_GUARDED, **changes):
        return replace(self, says=says, **changes)


@dataclass(frozen=True)
class Session:
    """Several uses of an agent in one home folder."""

    name: str
    setup: Setup
    uses: tuple[Use, ...]

    @property
    def package(self):
        return self.setup.package


def _claude():
    setup = claude("claude")
    known = {"hasCompletedOnboarding": True, "theme": "dark", "customApiKeyResponses": {"approved": [KEY[-20:]]}}
    known["hasSeenAutoDefaultNudge"] = True
    known["projects"] = {"{home}/work": {"hasTrustDialogAccepted": True}}
    files = setup.files | {".claude.json": json.dumps(known)}
    return replace(setup, files=files)


def _codex():
    setup = codex("codex", with_daemon=True)
    config = setup.files[".codex/config.toml"] + '\n[projects."{home}/work"]\ntrust_level = "trusted"'
    files = {".codex/config.toml": config, ".codex/auth.json": json.dumps({"OPENAI_API_KEY": KEY})}
    return replace(setup, files=files, variables={})


_CLAUDE, _CODEX, _BACKGROUND = Use(r"\? for shortcuts", "/exit"), Use(r"tides \w+ ·", "/quit"), Use(arguments=("--bg",))
_BACKGROUND_UNDER_RUN = _BACKGROUND.under_run("streamward guards nothing here")
_CODEX_EXEC = Use(arguments=("exec", "--skip-git-repo-check"))
SESSIONS = (
    Session("terminal-claude-run-first", _claude(), (_CLAUDE.under_run(), _CLAUDE)),
    Session("terminal-claude-run-last", _claude(), (_CLAUDE, _CLAUDE.under_run(), _CLAUDE)),
    Session("terminal-codex-run-first", _codex(), (_CODEX.under_run(), _CODEX)),
    Session("terminal-codex-run-last", _codex(), (_CODEX, _CODEX.under_run(), _CODEX_EXEC.under_run(), _CODEX)),
    Session("background-run-first", _claude(), (_BACKGROUND_UNDER_RUN, _BACKGROUND)),
    Session("background-run-last", _claude(), (_BACKGROUND, _BACKGROUND_UNDER_RUN, _CLAUDE.under_run(), _BACKGROUND)),
    Session("background-midway", _claude(), (_CLAUDE.under_run(leave="/background", leaves_daemon=True), _BACKGROUND)),
)


async def try_session(session: Session, installed: Path, home: Path) -> list[str]:
    """Returns what went wrong. Each use's screen is left in `home`."""
    command, variables, tls = settle_in(session.setup, installed, home)
    terminal, wrong = _Terminal(home, variables | {"TERM": "xterm-256color", "LANG": "C.UTF-8"}), []
    async with providers(chat := Chat(), tls):
        for number, use in enumerate(session.uses, 1):
            # Only the proxy's count of a mended cut shows that a turn was guarded.
            prompt = chat.expect(f"Question {number} about tides", is_cut=use.says == _GUARDED)
            try:
                faults = await _try_use(use, terminal, command[0], chat, prompt)
            except TimeoutError as error:
                faults = [str(error)]
            (home / f"screen-{number}").write_text(await terminal.screen())
            wrong += [f"use {number}, {'under' if use.says else 'without'} run: {fault}" for fault in faults]
    return wrong


async def _try_use(use, terminal, program, chat, prompt):
    command, faults = [*((*STREAMWARD, "run", "--") if use.says else ()), program, *use.arguments], []
    if use.ready:
        await terminal.start(command)
        await terminal.shows(use.ready)
        await terminal.type(prompt)
        if "streamward" in (await terminal.shows(re.escape(ANSWER))).partition(prompt)[2]:
            faults.append("streamward wrote into the agent's screen")
        await asyncio.sleep(1)
        await terminal.type(use.leave)
    else:
        await terminal.start([*command, prompt])
        await _until(chat.has_answered, "the agent sent no request")
    after = await terminal.shows(re.escape(_ENDED))
    faults += [f"the screen lacks `{words}`" for words in (f"{_ENDED}0]", use.says or "") if words not in after]
    if ("Still running" in after) != use.leaves_daemon:
        faults.append(f"the proxy {'did not stay' if use.leaves_daemon else 'stayed'}")
    return faults + re.findall(r"Refused by streamward[^.]*|Traceback", after)


async def _until(condition, failure):
    for _ in range(_PATIENCE * 2):
        if found := await condition():
            return found
        await asyncio.sleep(0.5)
    raise TimeoutError(failure)


class _Terminal:
    """A tmux server of its own, with a new window for each command."""

    def __init__(self, home, variables):
        self.home, self._variables, self._window = home, variables, 0

    async def start(self, command):
        self._window += 1
        script = f'{shlex.join(command)}; echo "{_ENDED}$?]"; exec sleep 600'
        await self._tmux("new-session", "-d", "-s", f"use{self._window}", "-x", "200", "-y", "60", "sh", "-c", script)

    async def type(self, line):
        await self._tmux("send-keys", "-t", f"use{self._window}", "-l", line)
        await asyncio.sleep(1)  # an Enter that comes at once is taken for part of a paste
        await self._tmux("send-keys", "-t", f"use{self._window}", "Enter")

    async def screen(self):
        return await self._tmux("capture-pane", "-p", "-J", "-S", "-200", "-t", f"use{self._window}")

    async def shows(self, pattern):
        async def matching():
            screen = " ".join((await self.screen()).split())
            return re.search(pattern, screen) and screen

        return await _until(matching, f"the screen never showed `{pattern}`")

    async def _tmux(self, *arguments):
        process = await asyncio.create_subprocess_exec(
            *("tmux", "-f", "/dev/null", "-S", "../tmux", *arguments),
            env=self._variables,
            cwd=self.home / "work",
            stdout=asyncio.subprocess.PIPE,
        )
        return (await process.communicate())[0].decode(errors="replace")
