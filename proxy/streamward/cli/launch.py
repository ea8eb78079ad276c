"""Prepares all that `run` must have before its command starts: listening ports, a CA, and the variables for them."""

import os
import re
import socket
import stat
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from tempfile import gettempdir, mkdtemp
from urllib.parse import quote

from streamward.cli.agent_names import program_position
from streamward.cli.child_environment import proxy_exemptions
from streamward.cli.guard_plan import GuardPlan
from streamward.cli.shell_startup import restoring_variables
from streamward.config.rules import matches
from streamward.net.intercept.coverage import LOOPBACK_NAMES
from streamward.net.intercept.support import bind, bind_forward_port
from streamward.net.intercept.trust import prepare_ca
from streamward.net.local import CA_VARIABLES, local_url, state_folder

# These add to a program's trust or replace only its default. REQUESTS_CA_BUNDLE and CURL_CA_BUNDLE would outrank
# `pip --cert` and `Session.verify`, so they are changed only where the user has set them.
_HARMLESS_CA_VARIABLES = ("SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS")
_LONGEST_HELP = 20


class Launch:
    """The sockets for one command, which listen but are not yet served, and the variables that lead it to them."""

    def __init__(self, plan: GuardPlan, forward_port: int) -> None:
        self.plan, config = plan, plan.config
        redirected = plan.redirection.variables
        bound = list(dict.fromkeys(destination for destination, _ in redirected.values()))
        known = [endpoint.url for endpoint in config.endpoints] + [to.url for to in bound if not to.only_for]
        #: Where the clients of the main port are bound.
        self.home = known[0] if known else None
        self.main = bind(config, config.host, config.port)
        self.ports = {to: bind(config, "127.0.0.1", 0) for to in bound if to.only_for or to.url != self.home}
        self.variables = {
            name: _url_of(self.ports.get(to, self.main)) + path for name, (to, path) in redirected.items()
        }
        #: The forward proxy's sockets. Each scheme has its own, since a CONNECT does not say which it is for.
        self.forward_ports: dict[str, socket.socket] = {}
        if plan.obstacle:
            self.variables |= proxy_exemptions(os.environ, self.own_ports, None)
            return
        self.forward_ports = {"https": bind_forward_port(config, forward_port), "http": bind_forward_port(config, 0)}
        self.folder = Path(config.settings.intercept.ca_dir or _lasting_folder())
        self.variables |= self._proxy_variables() | self._trust_variables()
        if plan.agent and plan.is_narrow:
            self.variables |= restoring_variables(plan.agent, self.variables, os.environ, self.folder)

    @property
    def own_ports(self) -> list[int]:
        return [sock.getsockname()[1] for sock in (self.main, *self.ports.values())]

    @property
    def sockets(self) -> list[socket.socket]:
        return [self.main, *self.ports.values(), *self.forward_ports.values()]

    @property
    def address_pattern(self) -> re.Pattern[str]:
        """Fits the value of any variable that leads to one of these sockets."""
        addresses = (re.escape(_url_of(sock).removeprefix("http://")) for sock in self.sockets)
        return re.compile(rf"[/@](?:{'|'.join(addresses)})(?!\d)")

    @property
    def agents_own_ca_variables(self) -> list[str]:
        return [name for name in (self.plan.agent.ca_variables if self.plan.agent else ()) if name not in CA_VARIABLES]

    @property
    def status_url(self) -> str:
        return f"{_url_of(self.main)}/streamward/"

    def _proxy_variables(self) -> dict[str, str]:
        plan, token = self.plan, self.plan.config.token
        login = f"//streamward:{quote(token, safe='')}@" if token else "//"
        secure, plain = (_url_of(self.forward_ports[scheme]).replace("//", login) for scheme in ("https", "http"))
        variables = dict.fromkeys(("HTTPS_PROXY", "https_proxy"), secure)
        if plan.plain_addresses or not plan.is_narrow:
            variables["HTTP_PROXY"] = plain
            # curl, git and wget read only this spelling, and without it they reach a dev server directly. Left to a
            # proxy of the user's, they would send it the loopback traffic that NO_PROXY no longer exempts.
            if plan.choices.insists or any(map(os.environ.get, ("http_proxy", "all_proxy", "ALL_PROXY"))):
                variables["http_proxy"] = plain
        if not plan.agent:  # an agent needs none, and every Node 22 that it starts would print a warning
            variables["NODE_USE_ENV_PROXY"] = "1"
        caught = plan.coverage.https_hosts(plan.config)
        return variables | proxy_exemptions(os.environ, self.own_ports, caught, self._direct_hosts(caught))

    def _direct_hosts(self, caught: Sequence[str]) -> list[str]:
        """Returns the hosts that the command need not send through the proxy at all, as NO_PROXY writes them."""
        plan = self.plan
        excluded = [host.removeprefix("*") for host in plan.choices.exclude_hosts if not re.search(r".[*?]", host)]
        hosts = [url.hostname or "" for url in plan.plain_addresses] + [host.rsplit(":", 1)[0] for host in caught]
        needs_loopback = not plan.is_narrow or any(matches(hosts, name) for name in LOOPBACK_NAMES)
        is_loopback_direct = not needs_loopback or any(name in excluded for name in LOOPBACK_NAMES)
        return list(dict.fromkeys([*filter(None, excluded), *(LOOPBACK_NAMES if is_loopback_direct else ())]))

    def _trust_variables(self) -> dict[str, str]:
        agent = self.plan.agent
        names = list(agent.ca_variables) if agent else []
        self.bundle = prepare_ca(self.folder, shared=True, more_variables=names).resolve()
        if not (self.plan.is_narrow and names):
            names += [name for name in CA_VARIABLES if name in _HARMLESS_CA_VARIABLES or os.environ.get(name)]
        return dict.fromkeys(names, str(self.bundle))


def without_daemon(plan: GuardPlan, command: Sequence[str]) -> list[str]:
    """Returns the command with the option that keeps an agent's interactive session in its own process.

    A daemon that is running already would not be guarded, and one that starts now would be tied to this proxy.
    """
    option, after = plan.agent and plan.agent.no_daemon_option, program_position(command) + 1
    if option and option not in command and os.isatty(0):
        with suppress(OSError, subprocess.TimeoutExpired):  # an older version would refuse the option
            asking = [*command[:after], "--help"]
            told = subprocess.run(asking, stdin=subprocess.DEVNULL, capture_output=True, timeout=_LONGEST_HELP)
            if option.encode() in told.stdout:
                return [*command[:after], option, *command[after:]]
    return list(command)


def _lasting_folder() -> str:
    """Returns the folder for the CA and the start-up scripts. It is never removed, as any process may still name it."""
    with suppress(OSError):
        (folder := state_folder() / "run").mkdir(mode=0o700, parents=True, exist_ok=True)
        if os.access(folder, os.W_OK):
            return str(folder.absolute())
    with suppress(OSError):  # a container's user may have no home
        (folder := Path(gettempdir(), f"streamward-run-{os.getuid()}")).mkdir(mode=0o700, exist_ok=True)
        found = folder.lstat()
        if (found.st_uid, found.st_mode) == (os.getuid(), stat.S_IFDIR | 0o700):  # anyone could have made it
            return str(folder)
    return mkdtemp(prefix="streamward-")


def _url_of(sock: socket.socket) -> str:
    return local_url(*sock.getsockname()[:2])
