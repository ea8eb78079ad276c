"""Real agents, under a real `streamward run`, through a task with a fault in each turn. See tests/README.md."""

import asyncio
import socket
import subprocess
import sys
import tempfile
from pathlib import Path
from time import monotonic

import click

# The test suite's own modules are two folders up.
sys.path.insert(0, str(Path(__file__).resolve().parents[2]))

from clients.agents.sessions import SESSIONS, Session, try_session
from clients.agents.setups import HOSTS, SETUPS
from clients.agents.task import Task
from clients.agents.translated import TRANSLATED, Translated, try_translated
from clients.agents.trial import try_agent
from clients.install import folder_option, install, pinned_versions

DRIVERS = Path(__file__).parent / "drivers"
FAULTS = ("cut", "leak", "refusal", "stall")


def _enter_own_network(folder: Path) -> None:
    """Runs this check again where there is only loopback, and the vendors' names lead to it.

    It has its own process ids too, so the agents' daemons end with it.
    """
    (hosts := folder / "hosts").write_text(f"127.0.0.1 localhost {socket.gethostname()} {' '.join(HOSTS)}\n")
    script = 'ip link set lo up && mount --bind "$0" /etc/hosts && "$@"; exit'
    again = sys.executable, __file__, *sys.argv[1:], "--in-own-network"
    apart = "--map-root-user", "--net", "--mount", "--pid", "--kill-child", "--mount-proc"
    sys.exit(subprocess.call(["unshare", *apart, "sh", "-c", script, hosts, *again]))


@click.command(help=__doc__)
@folder_option
@click.option("--agent", "names", multiple=True, metavar="NAME", help="Only the set-ups whose names begin so.")
@click.option("--fault", "faults", type=click.Choice([*FAULTS, "none"]), multiple=True, help="Only this one.")
@click.option("--call-seconds", type=float, default=0, help="The provider takes this long over the first call.")
@click.option("--direct", is_flag=True, help="Without the proxy, for comparison.")
@click.option("--in-own-network", is_flag=True, hidden=True)
def main(folder, names, faults, call_seconds, direct, in_own_network):
    folder /= "agents"
    known = (*SETUPS, *(() if direct else (*SESSIONS, *TRANSLATED)))
    if not (setups := [setup for setup in known if setup.name.startswith(names or "")]):
        raise click.UsageError(f"The set-ups are: {', '.join(setup.name for setup in known)}.")
    if not in_own_network:
        install(DRIVERS, folder, {"venv": "requirements.txt", "aider": "aider.txt"})
        _enter_own_network(folder)
    if len(subprocess.check_output(["ip", "-oneline", "link", "show", "up"]).splitlines()) != 1:
        raise click.ClickException("This network has more than loopback, so no agent is run.")
    scratch, failed = Path(tempfile.mkdtemp(prefix="run-", dir=folder)), 0
    for setup in setups:
        home, began = scratch / setup.name, monotonic()
        if isinstance(setup, Session):
            wrong = asyncio.run(try_session(setup, folder, home))
        elif isinstance(setup, Translated):
            wrong = asyncio.run(try_translated(setup, folder, home))
        else:
            played = frozenset(faults or FAULTS) - {"none"} - (set() if setup.has_tools else {"leak"})
            wrong = asyncio.run(try_agent(setup, Task(setup.has_tools, played, call_seconds), folder, home, direct))
        verdict, version = "FAIL" if wrong else "ok", pinned_versions(DRIVERS)[setup.package]
        click.echo("\n    ".join([f"{setup.name:28} {version:8} {verdict:4} {monotonic() - began:4.0f} s", *wrong]))
        failed += bool(wrong)
    click.echo(f"\n{len(setups) - failed} passed, {failed} failed. What each printed and sent is in {scratch}")
    sys.exit(bool(failed))


main()
