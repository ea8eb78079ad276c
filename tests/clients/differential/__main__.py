"""Runs what an agent runs with and without `streamward run`, and compares. See tests/README.md."""

import asyncio
import ensurepip
import json
import re
import shlex
import sys
import tempfile
from contextlib import AsyncExitStack
from dataclasses import dataclass
from pathlib import Path

import click

# The test suite's own modules are two folders up.
sys.path.insert(0, str(Path(__file__).resolve().parents[2]))

from clients.differential.servers import Servers
from clients.differential.things import BEHIND_A_PROXY, ON_AN_OPEN_NETWORK, OUTLIVING
from support.processes import STREAMWARD, environment, has_ended, until

HERE = Path(__file__).parent
SLOWEST = 1.5
RULES = """
agents:
  - {name: Stand-in, commands: [stand_in_agent.py], url_keys: [STAND_IN_BASE_URL], ca_variables: [SSL_CERT_FILE]}
"""


@dataclass(frozen=True)
class Way:
    """How the agent is set up. dash reads no start-up file, so what it runs keeps the proxy's variables."""

    name: str
    shell: str
    has_local_provider: bool
    is_known: bool = True

    def may_differ(self, thing):
        """Whether the manual gives this difference as a limit."""
        is_guarded = "LLM mock" in thing.name or thing.name.endswith("to the provider")
        is_direct = "local" in thing.name and not self.has_local_provider
        return (thing.notices_a_proxy and self.shell == "dash" and not is_direct) or (is_guarded and not self.is_known)


WAYS = (
    Way("bash, hosted provider", "bash", False),
    Way("bash, local provider", "bash", True),
    Way("zsh, local provider", "zsh", True),
    Way("dash, hosted provider", "dash", False),
    Way("dash, local provider", "dash", True),
    Way("unknown program", "dash", True, is_known=False),
)


async def _outcomes(servers, home, things, network, way, run):
    """Has the agent run everything. Returns each thing's output, status, count of requests and ratio of times."""
    home.mkdir()
    provider = servers.local_provider if way.has_local_provider else servers.variables["PROVIDER_HOST"]
    pip = next((Path(ensurepip.__file__).parent / "_bundled").glob("pip-*.whl")) / "pip"
    named = {"PYTHON": sys.executable, "PROGRAMS": str(HERE / "programs.py"), "PIP": str(pip), "TMPDIR": str(home)}
    named |= {"STAND_IN_BASE_URL": f"{provider}/v1", "SSL_CERT_FILE": servers.variables["ROOTS"]}
    variables = environment(home, PYTHONDONTWRITEBYTECODE="1", **named, **servers.variables, **network)
    orders = {"port": int(servers.variables["LOCAL"].rpartition(":")[2]), "variables": variables}
    orders["things"] = [(thing.name, thing.command, thing.is_timed) for thing in things]
    (home / "orders.json").write_text(json.dumps(orders))
    (home / "rules.yaml").write_text(RULES)
    command = [sys.executable, HERE / "stand_in_agent.py", way.shell, "timed" if run else "untimed"]
    if run:
        command = [*run, "run", *(("--rules", "rules.yaml") if way.is_known else ()), "--", *command]
    servers.reset()
    process = await asyncio.create_subprocess_exec(*command, env=variables, cwd=home, stderr=asyncio.subprocess.PIPE)
    said = (await process.communicate())[1].decode()
    if process.returncode:
        raise click.ClickException(f"The agent failed:\n{said}")
    results = json.loads((home / "results.json").read_text())
    if results["status"] != (200 if run else 529):
        raise click.ClickException(f"The agent's own turn got {results['status']}:\n{said}")
    if late := results["things"].get(OUTLIVING):
        servers.thing = OUTLIVING
        (home / "go").touch()
        await until((home / "late").exists)
        late[0] = (home / "late").read_text()
    if stayed := re.search(r"The proxy \(pid (\d+)\)", said):
        await until(lambda: has_ended(int(stayed[1])))
    return {
        name: (out, status, servers.requests[name], ratio) for name, (out, status, ratio) in results["things"].items()
    }


def _verdict(thing, way, plain, under_run):
    """Returns whether the thing passes, and its line."""
    ratio = under_run[3]
    if thing.prints not in plain[0]:
        return False, f"FAIL   without run it printed {plain[0]!r}"
    if plain[:3] != under_run[:3]:
        word = "limit" if way.may_differ(thing) else "FAIL"
        return word == "limit", f"{word:6} (output, status, requests) {plain[:3]} became {repr(under_run[:3])[:150]}"
    if ratio:
        return ratio <= SLOWEST, f"{'same' if ratio <= SLOWEST else 'FAIL':6} {ratio:.2f} times as long"
    return True, "same"


async def _compare(ways, run, scratch):
    failed = 0
    async with AsyncExitStack() as stack:
        await (servers := Servers()).start(stack, scratch)
        proxies = dict.fromkeys(("HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "http_proxy"), servers.proxy_url)
        corporate = proxies | dict.fromkeys(("NO_PROXY", "no_proxy"), "localhost,127.0.0.1")
        for number, (things, network) in enumerate([(ON_AN_OPEN_NETWORK, {}), (BEHIND_A_PROXY, corporate)]):
            plain = await _outcomes(servers, scratch / f"{number}-plain", things, network, WAYS[0], None)
            for way in ways:
                home = scratch / f"{number}-{WAYS.index(way)}"
                ours = await _outcomes(servers, home, things, network, way, run)
                for thing in things:
                    passes, line = _verdict(thing, way, plain[thing.name], ours[thing.name])
                    click.echo(f"{way.name:22} {thing.name:28} {line}")
                    failed += not passes
    return failed


@click.command(help=__doc__)
@click.option("--way", "names", multiple=True, metavar="NAME", help="Only the ways whose names begin so.")
@click.option("--program", help="Another streamward to check, such as an earlier release.")
def main(names, program):
    if not (ways := [way for way in WAYS if way.name.startswith(names or "")]):
        raise click.UsageError(f"The ways are: {'; '.join(way.name for way in WAYS)}.")
    with tempfile.TemporaryDirectory(prefix="differential-") as scratch:
        failed = asyncio.run(_compare(ways, shlex.split(program) if program else STREAMWARD, Path(scratch)))
    click.echo(f"\n{failed} failed.")
    sys.exit(bool(failed))


main()
