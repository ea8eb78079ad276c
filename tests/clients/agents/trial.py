"""One agent's run through the task, and what is checked afterwards."""

import asyncio
import json
import os
import re
import ssl
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import trustme

from clients.agents.setups import HOSTS, LOCAL_PORT, Setup
from clients.agents.task import ANSWER, KEY, LEAD_IN, NOTES, Task
from streamward.demo.provider import Provider
from support.models import conversation
from support.processes import STREAMWARD, environment

_PATIENCE = 180


def settle_in(setup: Setup, installed: Path, home: Path):
    """Writes the scratch home. Returns the agent's command, its variables, and the provider's TLS settings."""
    (home / "work").mkdir(parents=True)
    for name, text in ({"typed": ""} | setup.files).items():
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).write_text(text.replace("{home}", str(home)))
    authority, roots = trustme.CA(), home / "roots.pem"
    authority.cert_pem.write_to_path(roots)
    authority.issue_cert(*HOSTS).configure_cert(tls := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER))
    trust = dict.fromkeys(("SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS"), str(roots))
    usual = {"DO_NOT_TRACK": "1", "NO_PROXY": "localhost,127.0.0.1", "SHELL": "/bin/bash", "SHLVL": "1"}
    command = [word.replace("{installed}", str(installed)) for word in setup.command]
    return command, environment(home, **usual, **trust, **setup.variables), tls


@asynccontextmanager
async def providers(script, tls):
    """Plays the script as the hosted providers and as a local server."""
    async with Provider(script, tls=tls, port=443) as hosted, Provider(script, port=LOCAL_PORT) as local:
        yield hosted, local


async def try_agent(setup: Setup, task: Task, installed: Path, home: Path, direct: bool) -> list[str]:
    """Returns what went wrong. What the agent and the proxy printed is left in `home`."""
    command, variables, tls = settle_in(setup, installed, home)
    async with providers(task, tls) as (hosted, local):
        with (home / "typed").open() as typed, (home / "out").open("w") as out, (home / "err").open("w") as err:
            process = await asyncio.create_subprocess_exec(
                *(() if direct else (*STREAMWARD, "run", "--")),
                *command,
                env=variables,
                cwd=home / "work",
                stdin=typed,
                stdout=out,
                stderr=err,
                start_new_session=True,
            )
        try:
            with suppress(TimeoutError):
                await asyncio.wait_for(process.wait(), _PATIENCE + task.call_seconds)
            status = process.returncode
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, 9)
            await process.wait()
    seen = [f"{each.method} {each.headers['Host']}{each.path}" for each in hosted.requests + local.requests]
    (home / "requests").write_text("\n".join(seen))
    (home / "turns.json").write_text(json.dumps([turn.json for turn in task.turns], indent=1))
    return [*_faults_of_agent(setup, task, status, home), *(() if direct else _faults_of_proxy(task, home))]


def _faults_of_agent(setup: Setup, task: Task, status: int | None, home: Path):
    notes = home / "work/tides.txt"
    last_history = json.dumps(conversation(task.turns[-1])) if task.turns else ""
    inherited = (home / "work/variables.txt").read_text() if setup.is_known and notes.exists() else ""
    compared = {
        "variables of run in its shell": (
            re.findall(r"^(\w+)=.*(?://127.0.0.1:|/streamward/run/)", inherited, re.M),
            [],
        ),
        "exit status": (status, 0),
        "faults played": (task.played, task.faults),
        "answers shown whole": (" ".join((home / "out").read_text().split()).count(ANSWER), 1),
        "first sentences sent back": (last_history.count(LEAD_IN[:30]), 1),
        "of those, whole": (last_history.count(LEAD_IN), 1),
        "notes": (notes.read_text() if notes.exists() else "", NOTES if setup.has_tools else ""),
        "destinations": (
            {t.headers["Host"] + t.path.partition("?")[0] for t in task.turns},
            {setup.url.split("//")[1]},
        ),
        "turns without the key": (sum(KEY not in " ".join(turn.headers.values()) for turn in task.turns), 0),
    }
    return (f"{what}: {got!r}, expected {due!r}" for what, (got, due) in compared.items() if got != due)


def _faults_of_proxy(task: Task, home: Path):
    """Checks the proxy's own count. Agents retry too, and only that shows that none of them had to."""
    said = (home / "err").read_text()
    summary = re.search(r"streamward guarded \d+ turns?: (.*)\.", said)
    outcomes = {name: int(count) for count, name in re.findall(r"(\d+) ([a-z ]+)", summary[1])} if summary else {}
    due = len({"stall" if fault == "refusal" else fault for fault in task.faults})
    if not summary or outcomes.keys() - {"clean", "mended"} or outcomes.get("mended", 0) != due:
        yield f"the summary: {outcomes}, expected {due} mended and the rest clean"
    yield from (
        line
        for line in said.splitlines()
        if re.search("Traceback|unguarded|Not guarded|Still running|Refused by", line)
    )
