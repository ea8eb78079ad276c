"""What a command needs to know of this machine's ports and trust before the HTTP libraries have loaded."""

import errno
import os
from pathlib import Path

from streamward.config.document import ConfigError
from streamward.config.plan import Config

# Python's ssl, httpx and Go; requests; curl; Node.
CA_VARIABLES = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "NODE_EXTRA_CA_CERTS")
BACKLOG = 4096


def state_folder() -> Path:
    """Returns the folder for what streamward keeps between runs."""
    # `Path.home` raises for a container's user that has no home.
    return Path(os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state")) / "streamward"  # noqa: PTH111


def local_url(host: str, port: int) -> str:
    """Returns the URL at which this machine reaches a listening address."""
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def listen_error(config: Config, host: str, port: int, error: OSError, option: str, key: str | None) -> ConfigError:
    """Explains why a port cannot be opened. `option` chooses it, and so does `key` if the config has a say."""
    file = config.file or "a config file"
    means = f"with {option}" + (f" or `{key}` in {file}" if key else "")
    if error.errno == errno.EADDRINUSE:
        fix = f"the port is already in use. Stop what is using it, or choose another {means}."
    elif error.errno == errno.EACCES:
        fix = f"permission was denied. Choose a port above 1023 {means}."
    else:
        fix = "this machine has no such address. Check --host" + (f", or `listen` in {file}." if key else ".")
    return ConfigError(f"Cannot listen on {host}:{port}: {fix}")
