"""Works out which upstream a client means. With several upstreams, this keeps its key from the wrong vendor."""

import re
from urllib.parse import unquote

from aiohttp import web

from streamward.config.plan import Config, Endpoint
from streamward.config.rules import matches
from streamward.net.headers import KEY_HEADERS, KEY_SUBPROTOCOL, subprotocols
from streamward.net.refusals import Refusal
from streamward.wire.dialects import dialect_of_client

#: An upstream's own base URL is this, its name, and the path of its URL.
PREFIX = "/to/"
_NAME_AND_REST = re.compile(rf"{PREFIX}([^/?]*)/?(.*)")


def named_upstream(config: Config, path: str) -> tuple[str, str]:
    """Returns the upstream that a path starting with PREFIX names, and the rest of the path."""
    written, rest = _NAME_AND_REST.findall(path)[0]
    by_name = {name.lower(): name for name in config.pools} | {name: name for name in config.pools}
    if name := by_name.get(unquote(written)) or by_name.get(unquote(written).lower()):
        return name, f"/{rest}"
    raise Refusal(404, "no_upstream", f"No upstream has the name that follows {PREFIX}. {_choices(config)}")


def vendor_shown(config: Config, request: web.BaseRequest) -> str | None:
    """Returns the vendor, among the config's, whose key the request plainly carries."""
    keys = _keys_in(request)
    known = (provider for provider in config.providers.values() if provider.keys)
    return next((provider.name for provider in known for key in keys if matches(provider.keys, key)), None)


def upstreams_meant(config: Config, request: web.BaseRequest) -> list[Endpoint]:
    """Returns where a request with no route goes, followed by every other endpoint that may be sent it."""
    first, vendors = config.endpoints[0], config.vendors
    if config.has_choice_of_vendor and _keys_in(request):
        leading = _leading_vendors(config)
        if shown := vendor_shown(config, request):
            if shown in leading or (first in vendors and not config.takes_any_key(first)):
                first = config.pool_of(shown)[0]
        elif first in vendors:
            first = config.pool_of(_sole_vendor(leading, config, request))[0]
    is_one_vendor = len(set(vendors.values())) == 1 and first is config.endpoints[0] and not config.is_bound
    others = (each for each in config.endpoints if is_one_vendor or vendors.get(each) in (None, vendors.get(first)))
    return list(dict.fromkeys([first, *others]))


def _leading_vendors(config: Config) -> set[str]:
    """Returns the vendors that the routes send clients' keys to. Each of them has clients of its own here."""
    takers = ((config.vendors.get(entry.endpoint) for entry in config.entries_for(route)) for route in config.routes)
    return {vendor for each in takers for vendor in each if vendor}


def _sole_vendor(vendors: set[str], config: Config, request: web.BaseRequest) -> str:
    vendors = vendors - set(dialect_of_client(request.path, request.headers).foreign_vendors) or vendors
    if len(vendors) > 1:
        problem = "Several vendors take the client's key, and nothing in this request says whose it is."
        raise Refusal(400, "ambiguous_upstream", f"{problem} {_choices(config)}")
    return vendors.pop()


def _keys_in(request: web.BaseRequest) -> list[str]:
    offered = (*(request.headers.get(name) for name in KEY_HEADERS), request.query.get("key"))
    named = [name for name in subprotocols(request.headers) if name.startswith(KEY_SUBPROTOCOL)]
    return [value.rpartition(" ")[2].removeprefix(KEY_SUBPROTOCOL) for value in (*offered, *named) if value]


def _choices(config: Config) -> str:
    paths = (f"{PREFIX}{name}{members[0].url.path}" for name, members in config.pools.items())
    return f"End the client's base URL with one of: {', '.join(paths)}." if config.pools else "The config names none."
