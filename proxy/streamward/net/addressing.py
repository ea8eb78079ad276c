"""Works out the URL that a client's request has on an upstream."""

import re
from functools import lru_cache
from urllib.parse import SplitResult

from streamward.config.plan import Endpoint
from streamward.wire.dialect import Dialect
from streamward.wire.dialects import DIALECTS

_OPTION_PARAMETERS = tuple(f"{name}=" for dialect in DIALECTS for name in dialect.option_parameters)
_FROM_VERSION_ON = re.compile(r"/v\d+\w*(/.*)?$")
_FINAL_VERSION = re.compile(r"/v\d+\w*$")


@lru_cache(maxsize=1024)
def upstream_url(
    path_and_query: str, home: Endpoint, to: Endpoint, base_path: str | None, dialect: Dialect, subpath: str = ""
) -> str:
    """Returns the URL at `to` of a path that was written for `home`, by the conventions of `dialect`.

    `base_path` replaces the version in the base URL of `to`.
    """
    asked, _, query = path_and_query.partition("?")
    base = to.url.path
    if base_path:
        base = _unversioned(base).removesuffix(base_path) + base_path
    if rooted := _from_root(asked, home.url.path, base, dialect):
        path = rooted
    elif base != home.url.path:
        path = _moved(asked, home.url.path, base, dialect)
    elif _keeps_base(asked, base):
        path = asked.replace("/v1/v1/", "/v1/", 1)  # a base URL with /v1, given to an SDK that adds its own
    else:
        path = _under(base, asked, dialect.adds_version)
    if subpath:
        path = f"{path.rstrip('/')}/{subpath.lstrip('/')}"
    return SplitResult(to.url.scheme, to.url.netloc, path, _query(query, to), "").geturl()


def _unversioned(base: str) -> str:
    return _FROM_VERSION_ON.sub("", base)


def _keeps_base(asked: str, base: str) -> bool:
    """Whether the client wrote the upstream's own path. Beside /openai/v1 there is /openai/deployments, too."""
    return f"{asked}/".startswith(f"{_unversioned(base) or base}/")


def _from_root(asked: str, old_base: str, base: str, dialect: Dialect) -> str | None:
    """Places a path of an API that starts at a server's root, beside the /v1 that a base URL usually ends in.

    Only the API's own paths get there. Any other would take the upstream's key out of its base URL.
    """
    root = dialect.root_of(base)
    if root is None or (own_part := dialect.own_part(asked)) is None:
        return None
    if base == old_base and (root or not base) and asked.startswith(f"{root}/"):
        return asked
    # A client whose base URL leaves out the version counts on the upstream's to have it.
    return (base if own_part.startswith("/models/") else root) + own_part


def _moved(asked: str, old_base: str, base: str, dialect: Dialect) -> str:
    """Moves the API's own part of a path to another base. A bare host gets /v1 if the path had a version."""
    own_parts = (one.own_part(asked) for one in DIALECTS if one.root_of(base) is None)
    own_part = min(filter(None, own_parts), key=len, default="")
    wants_version = dialect.adds_version or (not base and _unversioned(asked) != asked)
    return _under(base, own_part or asked.removeprefix(old_base), wants_version)


def _under(base: str, path: str, wants_version: bool) -> str:
    version = "/v1" if wants_version and not _FINAL_VERSION.search(base) else ""
    return base + version + (path.removeprefix("/v1") if path.startswith("/v1/") else path)


def _query(asked: str, to: Endpoint) -> str:
    own = [pair for pair in to.url.query.split("&") if pair]
    names = {pair.partition("=")[0] for pair in own}
    pairs = [pair for pair in asked.split("&") if pair and pair.partition("=")[0] not in names]
    return "&".join(own + [pair for pair in pairs if to.takes_client_key or pair.startswith(_OPTION_PARAMETERS)])
