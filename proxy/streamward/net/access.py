"""Checks who may use the proxy. It holds keys, and on a developer's machine any web page could reach it."""

import base64
import hmac
import ipaddress
from functools import lru_cache

from aiohttp import web

from streamward.config.plan import Config
from streamward.config.rules import matches
from streamward.net.headers import KEY_HEADERS
from streamward.net.own_pages import is_own
from streamward.net.refusals import Refusal


def check_origin(request: web.BaseRequest, config: Config) -> dict[str, str]:
    """Refuse web pages that the config does not list. Returns the CORS headers for one that it does."""
    headers, access = request.headers, config.settings.access
    host = headers.get("Host", "")
    if not config.token and not _is_safe_host(host, config):
        fix = "Add it to access.hosts in the config."
        raise Refusal(403, "host_not_allowed", f"streamward does not answer to the name in the Host header. {fix}")
    origin = headers.get("Origin")
    if origin is None:
        foreign = headers.get("Sec-Fetch-Site") in ("cross-site", "same-site")
        # A link to the status page may be followed: the page that holds the link cannot read the result.
        if not foreign or (headers.get("Sec-Fetch-Dest") == "document" and request.path.rstrip("/") == "/streamward"):
            return {}
    elif origin == f"http://{host}":
        return {}
    elif matches([allowed.rstrip("/") for allowed in access.origins], origin):
        return {"Access-Control-Allow-Origin": origin, "Access-Control-Expose-Headers": "*", "Vary": "Origin"}
    fix = "To allow a browser client, add its origin to access.origins in the config."
    raise Refusal(403, "origin_not_allowed", f"streamward does not serve web pages of other origins. {fix}")


def preflight(request: web.BaseRequest) -> web.Response:
    allowed = {
        "Access-Control-Allow-Methods": request.headers["Access-Control-Request-Method"],
        "Access-Control-Allow-Headers": request.headers.get("Access-Control-Request-Headers", ""),
        "Access-Control-Allow-Private-Network": "true",  # Chrome asks before a public page calls this machine
        "Access-Control-Max-Age": "600",
    }
    return web.Response(status=204, headers=allowed)


def check_token(request: web.BaseRequest, token: str) -> None:
    for name in ("x-streamward-token", *KEY_HEADERS):
        offered = request.headers.get(name, "")
        if offered[:7].lower() == "bearer ":
            offered = offered[7:].lstrip(" ")
        if hmac.compare_digest(offered.encode(errors="replace"), token.encode()):
            return
    how = "Send it in the X-Streamward-Token header, or as the API key if the upstream has a key of its own."
    refusal = Refusal(401, "access_token_required", f"streamward needs its access token. {how}")
    # A browser sends a password again by itself, so one opens only the pages that spend nothing.
    if is_own(request.path):
        if hmac.compare_digest(_password(request), token.encode()):
            return
        refusal.headers["WWW-Authenticate"] = 'Basic realm="streamward", charset="UTF-8"'
    raise refusal


def _password(request: web.BaseRequest) -> bytes:
    scheme, _, encoded = request.headers.get("Authorization", "").partition(" ")
    try:
        return base64.b64decode(encoded).partition(b":")[2] if scheme.lower() == "basic" else b""
    except ValueError:
        return b""


@lru_cache(maxsize=64)
def _is_safe_host(header: str, config: Config) -> bool:
    """Whether the Host is an address or a local name. A web page can point a public name at this machine."""
    name = header.partition("]")[0].lstrip("[") if header.startswith("[") else header.partition(":")[0]
    try:
        ipaddress.ip_address(name)
    except ValueError:
        name = name.lower()
        local = (
            "." not in name
            or name == "localhost."
            or name.endswith((".localhost", ".docker.internal", ".svc.cluster.local"))
        )
        return local or name == config.host or matches(config.settings.access.hosts, name)
    return True
