"""All that `run` must have before its command starts: listening ports, a CA, and the variables that name them."""

import os
import socket
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import quote

from streamward.cli.agent_settings import is_known_agent, own_urls
from streamward.cli.child_environment import Destination, proxy_exemptions, redirection
from streamward.config.binding import intercepted_hosts, is_listed, origin
from streamward.config.plan import Config
from streamward.config.upstreams import shown
from streamward.net.intercept.support import bind, bind_door
from streamward.net.intercept.trust import client_variables, prepare_ca
from streamward.net.local import local_url


class Launch:
    """Sockets that listen but are not yet served. `stack` owns a CA that is made for this run alone."""

    def __init__(
        self, config: Config, command: Sequence[str], door_port: int | None, insist: bool, stack: ExitStack
    ) -> None:
        """`insist`: the user asked for interception, and so for curl's plain HTTP too."""
        self.config = config
        own = own_urls(command, os.environ, Path.cwd())
        self._redirection = redirection(os.environ, config.endpoints, own, intercepting=door_port is not None)
        redirected = {(name, origin(to.url)) for name, (to, _) in self._redirection.variables.items()}
        self._own = [each for each in own if (each.key, origin(each.url)) not in redirected]
        bound = list(dict.fromkeys(destination for destination, _ in self._redirection.variables.values()))
        known = [endpoint.url for endpoint in config.endpoints] + [to.url for to in bound if not to.only_for]
        #: Where the clients of the main port are bound.
        self.home = known[0] if known else None
        self.main = bind(config, config.host, config.port)
        self.ports = {to: bind(config, "127.0.0.1", 0) for to in bound if to.only_for or to.url != self.home}
        in_use = () if config.settings.intercept.hosts else map(origin, [each.url for each in self._own] + known)
        #: To decrypt, besides those of the config. A list of the user's own is the whole list.
        self.hosts = [f"{host}:{port}" for scheme, host, port in in_use if scheme == "https"]
        #: The forward proxy's socket, and the folder of its CA.
        self.door: tuple[socket.socket, Path] | None = None
        self.variables = {name: self._url_for(to) + path for name, (to, path) in self._redirection.variables.items()}
        if door_port is not None:
            folder = config.settings.intercept.ca_dir or stack.enter_context(TemporaryDirectory(prefix="streamward-"))
            self.door = bind_door(config, door_port), Path(folder)
            self.variables |= _door_variables(*self.door, config.token, command, insist)
        self._caught = [*intercepted_hosts(config), *self.hosts] if self.door else None
        self.variables |= proxy_exemptions(os.environ, self.own_ports, self._caught)

    @property
    def own_ports(self) -> list[int]:
        return [sock.getsockname()[1] for sock in (self.main, *self.ports.values())]

    def welcome(self, without_interception: str | None) -> list[str]:
        """What is guarded, and what is not. `without_interception` is the cause and its fix."""
        names: dict[str, list[str]] = {}
        for name, (destination, _) in self._redirection.variables.items():
            names.setdefault(shown(destination.url), []).append(name)
        guarded = [f"{url} ({', '.join(variables)})" for url, variables in names.items()]
        missed = []
        for own in {each.url: each for each in self._own}.values():
            scheme, host, port = origin(own.url)
            where = f"{own.url.scheme}://{own.url.netloc} ({own.key} in {own.source})"
            if self._caught is not None and (scheme == "http" or is_listed(self._caught, host, port)):
                guarded.append(where)
            elif self._caught is not None:
                missed.append(f"Not guarded: {where}. Add --intercept-host {own.url.netloc}.")
            else:
                missed.append(f"Not guarded: {where}. Only interception can guard it.")
        if self._caught is not None:
            guarded.append(f"HTTPS to {', '.join(self.config.settings.intercept.hosts) or 'the known providers'}")
            guarded.append("LLM requests in plain HTTP")
        elif without_interception:
            fix = "Name that URL with --upstream, or use interception."
            missed += [f"LLM traffic to {'any other' if guarded else 'any'} URL passes unguarded. {fix}"]
            missed += [without_interception]
        head = f"streamward guards {'; '.join(guarded)}." if guarded else "streamward has nothing to guard."
        return [head, *self._redirection.notes, *missed, f"Status: {_url_of(self.main)}/streamward/"]

    def _url_for(self, destination: Destination) -> str:
        return _url_of(self.ports.get(destination, self.main))


def _door_variables(
    door: socket.socket, ca_dir: Path, token: str | None, command: Sequence[str], insist: bool
) -> dict[str, str]:
    """Those that send the command through the forward proxy, and have it trust the CA."""
    login = f"streamward:{quote(token, safe='')}@" if token else ""
    proxy_url = _url_of(door).replace("//", f"//{login}")
    variables = client_variables(proxy_url, prepare_ca(ca_dir))
    # Left to a proxy of the user's, curl would send it the loopback traffic that NO_PROXY no longer exempts.
    if insist or any(map(os.environ.get, ("http_proxy", "all_proxy", "ALL_PROXY"))):
        variables["http_proxy"] = proxy_url
    if is_known_agent(command):  # it needs none, and every Node 22 that it starts would print a warning
        del variables["NODE_USE_ENV_PROXY"]
    return variables


def _url_of(sock: socket.socket) -> str:
    return local_url(*sock.getsockname()[:2])
