"""The paths that the proxy answers itself."""

from aiohttp import web

from streamward.net.refusals import Refusal
from streamward.observe.observer import Observer


def is_own(path: str) -> bool:
    return path in ("/metrics", "/streamward") or path.startswith("/streamward/")


def own_page(request: web.BaseRequest, observer: Observer) -> web.Response:
    if request.path == "/metrics":
        body, content_type = observer.metrics.exposition()
        return web.Response(body=body, headers={"Content-Type": content_type})
    raise Refusal(404, "not_found", "streamward has no such page.")
