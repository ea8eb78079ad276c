"""The paths that the proxy answers itself."""

from functools import cache
from importlib.resources import files

from aiohttp import web

from streamward.net.refusals import Refusal
from streamward.observe import status
from streamward.observe.observer import Observer
from streamward.wire.jsonio import Json, dumps

_SCRIPTS = ("page.js", "rows.js", "dom.js", "format.js")
_FILES = {
    "/streamward/": ("index.html", "text/html; charset=utf-8"),
    "/streamward/page.css": ("page.css", "text/css; charset=utf-8"),
    **{f"/streamward/{name}": (name, "text/javascript; charset=utf-8") for name in _SCRIPTS},
    "/streamward/icon.svg": ("icon.svg", "image/svg+xml"),
    "/favicon.ico": ("icon.svg", "image/svg+xml"),  # a browser asks for it beside /metrics, with the page's password
}
_INCIDENTS = "/streamward/incidents"
_LONGEST_QUERY = 2000
_UNKNOWN = {
    "error": {
        "code": "unknown_request_id",
        "message": "This process knows no such request. If it was an incident, the log of its replica has it.",
    }
}
_HEADERS = {
    # With Trusted Types the browser itself refuses any string that a script tries to insert as HTML.
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; base-uri 'none'; "
        "form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
}


def is_own(path: str) -> bool:
    return path in ("/metrics", "/streamward", "/favicon.ico") or path.startswith("/streamward/")


def own_page(request: web.BaseRequest, observer: Observer, about_the_server: Json) -> web.Response:
    """Answer a request for one of the proxy's own paths. `about_the_server` is added to the status page's data."""
    if request.method not in ("GET", "HEAD"):
        raise Refusal(405, "method_not_allowed", "streamward's own pages can only be read. Use GET.")
    if request.path == "/streamward":
        return web.Response(status=308, headers={"Location": "streamward/"})
    if request_id := request.path.partition(f"{_INCIDENTS}/")[2].strip("/ ").lower():
        account = observer.find(request_id)
        body, headers = dumps(account or _UNKNOWN), _HEADERS | {"Content-Type": "application/json"}
        return web.Response(status=200 if account else 404, body=body, headers=headers)
    body, content_type = _content(request, observer, about_the_server)
    return web.Response(body=body, headers=_HEADERS | {"Content-Type": content_type})


def _content(request: web.BaseRequest, observer: Observer, about_the_server: Json) -> tuple[bytes, str]:
    path, query = request.path, request.query.get("q", "")[:_LONGEST_QUERY]
    if path == "/metrics":
        from streamward.observe.metrics import exposition  # a proxy that nobody scrapes need not load the library

        return exposition(observer)
    if path == "/streamward/streams":
        return dumps({"streams": status.streams(observer)}), "application/json"
    if path == "/streamward/status":
        return dumps(status.overview(observer, query) | about_the_server), "application/json"
    if path.rstrip("/") == _INCIDENTS:
        return dumps({"incidents": status.incidents(observer, query)}), "application/json"
    if path not in _FILES:
        raise Refusal(404, "not_found", "streamward has no such page. Its status page is /streamward/.")
    name, content_type = _FILES[path]
    return _file(name), content_type


@cache
def _file(name: str) -> bytes:
    return (files("streamward.observe") / "page" / name).read_bytes()
