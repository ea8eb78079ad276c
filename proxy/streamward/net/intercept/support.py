"""Whether this process can intercept, and its ports. Quick to import, as `run` needs it to start its command."""

import os
import socket
import sys
from importlib.util import find_spec

from streamward.config.document import ConfigError
from streamward.config.plan import Config
from streamward.net.local import BACKLOG, listen_error


def obstacle() -> str | None:
    """Says what stands in the way of interception, if anything does, and how to remove it."""
    if sys.version_info < (3, 12):
        return (
            "Interception needs Python 3.12 or later, as mitmproxy does, and this is Python 3.11. Install streamward "
            "on a newer one (in a clone: uv tool install --python 3.13 .). Your own command may use any Python."
        )
    if not find_spec("mitmproxy"):
        return "Interception needs mitmproxy, which is not installed. Run: pip install 'mitmproxy>=12.3.1,<13'"
    for name, value in os.environ.items():
        if name.lower() in ("http_proxy", "https_proxy", "all_proxy") and value.lower().startswith("socks"):
            return f"Interception cannot tunnel through a SOCKS proxy. Unset {name}."
    return None


def require_interception() -> None:
    """Raises a ConfigError if this process cannot intercept."""
    if why := obstacle():
        raise ConfigError(why)


def bind(config: Config, host: str, port: int, option: str = "--port", key: str | None = None) -> socket.socket:
    """Opens a listening socket, whose clients wait until something serves it."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family, backlog=BACKLOG)
    except OSError as error:
        raise listen_error(config, host, port, error, option, key) from None


def bind_forward_port(config: Config, port: int, key: str | None = None) -> socket.socket:
    """Opens a forward proxy's port. With no token to ask for it would be an open relay, so it stays on loopback."""
    return bind(config, config.host if config.token else "127.0.0.1", port, "--intercept-port", key)
