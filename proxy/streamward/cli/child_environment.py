"""Where a command's SDKs would have gone, and the variables that send them through the proxy instead."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import SplitResult

from streamward.config.binding import origin
from streamward.config.document import ConfigError
from streamward.config.load import base_url
from streamward.config.plan import Endpoint


@dataclass(frozen=True, slots=True)
class _Sdk:
    #: The first that is set stands for any that is not.
    variables: tuple[str, ...]
    default: str


_OPENAI = _Sdk(("OPENAI_BASE_URL", "OPENAI_API_BASE"), "https://api.openai.com/v1")
_ANTHROPIC = _Sdk(("ANTHROPIC_BASE_URL",), "https://api.anthropic.com")
_SDKS = (_OPENAI, _ANTHROPIC)
_DOTENV_NAME = re.compile(rb"^[ \t]*(?:export[ \t]+)?(\w+)[ \t]*=[ \t]*\S", re.MULTILINE)


def destinations(environ: Mapping[str, str], upstream: Endpoint | None) -> dict[str, SplitResult]:
    """For each base URL variable, where the proxy is to send its requests, and so the key that they carry."""
    own = {name: _own_destination(name, sdk, environ) for sdk in _SDKS for name in sdk.variables}
    if upstream is None:
        return own
    url = upstream.url
    there = [name for name, destination in own.items() if destination[:3] == url[:3]]
    there = there or [name for name, destination in own.items() if origin(destination) == origin(url)]
    if not there:
        meant_for = _ANTHROPIC if "anthropic" in url.netloc + url.path else _OPENAI
        # A local server may speak both APIs. A hosted one is never handed the key of the other.
        unset = [sdk for sdk in _SDKS if not _set_variables(sdk, environ)] if upstream.is_local else []
        there = [name for sdk in (meant_for, *unset) for name in sdk.variables]
    return own | dict.fromkeys(there, url)


def as_set_for(variable: str, proxy_base_url: str) -> str:
    return proxy_base_url.removesuffix("/v1") if variable in _ANTHROPIC.variables else proxy_base_url  # it adds /v1


def left_to_dotenv(environ: Mapping[str, str], dotenv: Path) -> list[str]:
    """Variables that the command may load for itself. Set here they would win, and its key would go elsewhere."""
    names = {name.decode() for name in _DOTENV_NAME.findall(dotenv.read_bytes())} if dotenv.is_file() else set()
    sdks = (sdk for sdk in _SDKS if names & set(sdk.variables) and not _set_variables(sdk, environ))
    return [name for sdk in sdks for name in sdk.variables]


def proxy_exemptions(environ: Mapping[str, str], intercepting: bool) -> dict[str, str]:
    """The command's NO_PROXY. It must reach the proxy's ports directly, and must not go round the interception."""
    if any(value and name.lower() in ("http_proxy", "all_proxy") for name, value in environ.items()):
        given = environ.get("no_proxy") or environ.get("NO_PROXY")
        exempt = given if given == "*" else ",".join(filter(None, [given, "127.0.0.1"]))
    elif intercepting:
        exempt = ""  # the proxy honours the user's own list when it calls out
    else:
        return {}
    return {"NO_PROXY": exempt, "no_proxy": exempt}


def _set_variables(sdk: _Sdk, environ: Mapping[str, str]) -> list[str]:
    return [name for name in sdk.variables if environ.get(name, "").strip()]


def _own_destination(variable: str, sdk: _Sdk, environ: Mapping[str, str]) -> SplitResult:
    given = _set_variables(sdk, environ)
    source = variable if variable in given or not given else given[0]
    try:
        return base_url(environ[source] if given else sdk.default)
    except ValueError as error:
        raise ConfigError(f"{source}: {error}") from None
