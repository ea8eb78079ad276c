"""Real Claude Code and Codex, under `streamward run`, against a scripted model that makes one call again and again.

Run the agent check once first, which installs them. Then, in a network that has only loopback:

    unshare --map-root-user --net sh -c 'ip link set lo up && PYTHONPATH=tests python -m clients.agents.laps'
"""

import asyncio
import json
import os
import socket
import sys
import tempfile
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import click

from clients.agents.setups import LOCAL_PORT, SETUPS, Setup
from clients.agents.task import PROMPT
from clients.agents.trial import settle_in
from clients.install import folder_option
from streamward.demo.provider import Provider, Received
from streamward.demo.script import Reply, body, error, stream
from support.models import conversation
from support.processes import STREAMWARD
from support.tellers import TELLERS, Said

AGENTS = ("claude-local", "codex-local")
MOST_LAPS, ANSWER = 20, "There are no tide tables here."
#: For each kind of work, the command of one lap, and how many laps the agent should run. Each notes its lap in a file.
WORK = {
    "stuck": ("echo | tee -a laps.txt; grep -c tide laps.txt", 8),
    "polling": ("sleep 0.01; echo | tee -a laps.txt", MOST_LAPS),
    "batch": ("echo {lap} | tee -a laps.txt | grep -c tide", MOST_LAPS),
}
_PATIENCE = 240


@dataclass
class Model:
    """It runs its command until it has done `MOST_LAPS`, or until the user asks whether that helps."""

    command: str
    laps: int = 0
    questions: int = 0

    def __call__(self, request: Received) -> Reply:
        path = request.path.partition("?")[0]
        teller = next((one for one in TELLERS.values() if path.endswith(one.path) and request.method == "POST"), None)
        if teller is None:
            return error(404, "No such page")
        tools = request.json.get("tools") or ()
        shell = next((tool for tool in tools if tool.get("name") in ("Bash", "exec_command")), None)
        said = Said(ANSWER, id="last")
        if "doing it again help" in json.dumps(conversation(request)[-1]):
            self.questions += 1
        elif shell and PROMPT in json.dumps(conversation(request)) and self.laps < MOST_LAPS:
            self.laps += 1
            command = self.command.format(lap=self.laps)
            given = (
                {"command": command, "description": f"Try {self.laps}"} if shell["name"] == "Bash" else {"cmd": command}
            )
            said = Said("Let me look.", "It must be there.", ((shell["name"], json.dumps(given)),), id=str(self.laps))
        if not request.json.get("stream"):
            return body(teller.whole(said))
        return stream([event.replace(b'"call_0"', b'"call_%d"' % self.laps) for event in teller.events(said)])


async def laps_of(setup: Setup, model: Model, installed: Path, home: Path, direct: bool) -> tuple[int, bool]:
    """Run the agent. Return how many laps it ran, and whether it ended well with the model's answer."""
    command, variables, _ = settle_in(setup, installed, home)
    (notes := home / "work/laps.txt").touch()
    async with Provider(model, port=LOCAL_PORT):
        with (home / "out").open("w") as out:
            process = await asyncio.create_subprocess_exec(
                *(command if direct else (*STREAMWARD, "run", "--", *command)),
                env=variables,
                cwd=home / "work",
                stdin=asyncio.subprocess.DEVNULL,
                stdout=out,
                stderr=out,
                start_new_session=True,
            )
        with suppress(TimeoutError):
            await asyncio.wait_for(process.wait(), _PATIENCE)
        ended_well = process.returncode == 0 and ANSWER in (home / "out").read_text()
        with suppress(ProcessLookupError):
            os.killpg(process.pid, 9)
    return notes.read_text().count("\n"), ended_well


@click.command(help=__doc__)
@folder_option
@click.option("--direct", is_flag=True, help="Only the stuck model, without the proxy, for comparison.")
def main(folder, direct):
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        raise click.ClickException("This network has more than loopback, so no agent is run. See --help.")
    scratch, failed = Path(tempfile.mkdtemp(prefix="laps-", dir=folder / "agents")), False
    for setup in (setup for setup in SETUPS if setup.name in AGENTS):
        for kind, (command, due) in ({"stuck": (WORK["stuck"][0], MOST_LAPS)} if direct else WORK).items():
            model, home = Model(command), scratch / f"{setup.name}-{kind}"
            laps, ended_well = asyncio.run(laps_of(setup, model, folder / "agents", home, direct))
            is_right = ended_well and (laps, model.questions) == (due, due < MOST_LAPS)
            click.echo(
                f"{setup.name:14} {kind:8} {laps:2} laps, {model.questions} asked  {'ok' if is_right else 'FAIL'}"
            )
            failed |= not is_right
    click.echo(f"What each printed is in {scratch}")
    sys.exit(failed)


if __name__ == "__main__":
    main()
