"""What a hosted vendor that hangs costs real Claude Code, with a spare at hand. It takes about three minutes.

The vendor takes requests and sends no headers, until it recovers. Both providers are scripted, and everything runs in
a network that has only loopback. Run the agent check once first, since that installs Claude Code.
"""

import asyncio
import json
import os
import subprocess
import sys
import tempfile
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import click

from streamward.demo.provider import Provider, Received
from streamward.demo.script import Reply, body, error, stream

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from clients.agents.setups import SETUPS
from clients.agents.task import PROMPT
from clients.install import folder_option
from support.processes import environment, started
from support.tellers import TELLERS, Said

RECOVERS_AFTER, ANSWER_SECONDS, PATIENCE = 110, 6, 300
FIRST_TURN, LATER_TURN, BACK_WITHIN = 33, 3, 60


@dataclass
class Turn:
    """The times at which a turn's first request came, and at which a provider began to answer it."""

    asked: float
    answered: float = 0
    by: str = ""


@dataclass
class Outage:
    """The model behind both providers. It has the agent run one command a turn, until the vendor has served two."""

    turns: dict[int, Turn] = field(default_factory=dict)

    def reply(self, name: str, request: Received) -> Reply:
        teller = TELLERS["messages"]
        if not request.path.partition("?")[0].endswith("/messages"):
            return error(404, "No such page")
        if PROMPT not in json.dumps(request.json["messages"]) or not request.json.get("tools"):
            return stream(teller.events(Said("Tides"))) if request.json.get("stream") else body(teller.whole(Said("")))
        number = request.body.count(b'"tool_result"')
        turn = self.turns.setdefault(number, Turn(request.at))
        if name == "vendor" and request.at < self.turns[0].asked + RECOVERS_AFTER:
            return Reply([], delay=PATIENCE)
        turn.answered, turn.by = request.at, name
        is_done = sum(one.by == "vendor" for one in self.turns.values()) > 2
        calls = () if is_done else (("Bash", json.dumps({"command": f"echo {number}"})),)
        events = teller.events(Said(f"This is step {number}.", calls=calls, id=str(number)))
        events = [event.replace(b'"call_0"', b'"call_%d"' % number) for event in events]
        return stream(events[:4], ANSWER_SECONDS, events[4:])


async def play(installed: Path, home: Path) -> list[Turn]:
    outage, claude = Outage(), next(setup for setup in SETUPS if setup.name == "claude-default")
    for name, text in claude.files.items():
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).write_text(text)
    async with (
        Provider(lambda request: outage.reply("vendor", request)) as vendor,
        Provider(lambda request: outage.reply("spare", request)) as spare,
    ):
        # `provider:` says that a hosted API is behind the address.
        upstreams = {
            name: {"url": one.url, "provider": "anthropic"} for name, one in (("vendor", vendor), ("spare", spare))
        }
        (home / "config.yaml").write_text(json.dumps({"listen": "127.0.0.1:0", "upstreams": upstreams}))
        async with started(home, "serve", "--config", "config.yaml") as proxy:
            base_url = (await proxy.base_url()).removesuffix("/v1")
            agent = await asyncio.create_subprocess_exec(
                *(word.replace("{installed}", str(installed)) for word in claude.command),
                env=environment(home, DO_NOT_TRACK="1", ANTHROPIC_BASE_URL=base_url, **claude.variables),
                cwd=home,
                stdin=subprocess.DEVNULL,
                start_new_session=True,
            )
            try:
                status = await asyncio.wait_for(agent.wait(), PATIENCE)
            finally:
                with suppress(ProcessLookupError):
                    os.killpg(agent.pid, 9)
    if status:
        raise click.ClickException(f"Claude Code exited with {status}.")
    return list(outage.turns.values())


@click.command(help=__doc__)
@folder_option
@click.option("--in-own-network", is_flag=True, hidden=True)
def main(folder: Path, in_own_network: bool) -> None:
    if not in_own_network:
        again = sys.executable, __file__, *sys.argv[1:], "--in-own-network"
        script = 'ip link set lo up && exec "$@"'
        sys.exit(subprocess.call(["unshare", "--map-root-user", "--net", "sh", "-c", script, "sh", *again]))
    if len(subprocess.check_output(["ip", "-oneline", "link", "show", "up"]).splitlines()) != 1:
        raise click.ClickException("This network has more than loopback, so no agent is run.")
    with tempfile.TemporaryDirectory() as home:
        first, *later = turns = asyncio.run(play(folder / "agents", Path(home)))
    click.echo("\n| Turn | Began at | Waited | Answered by |\n|---|---|---|---|")
    for number, turn in enumerate(turns, 1):
        click.echo(f"| {number} | {turn.asked - first.asked:.0f} s | {turn.answered - turn.asked:.1f} s | {turn.by} |")
    back = next(turn.asked for turn in turns if turn.by == "vendor") - first.asked - RECOVERS_AFTER
    click.echo(f"\nThe vendor recovered at {RECOVERS_AFTER} s, and had the agent back {back:.0f} s later.")
    longest = max(turn.answered - turn.asked for turn in later)
    sys.exit(first.answered - first.asked > FIRST_TURN or longest > LATER_TURN or back > BACK_WITHIN)


if __name__ == "__main__":
    main()
