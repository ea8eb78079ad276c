"""Whether the proxy takes new requests, as a load balancer sees it at /readyz."""

import math
from time import monotonic

from aiohttp import web

from streamward.net.aiohttp_compat import is_reused
from streamward.net.refusals import Refusal

# A balancer that asked this lately is still sending requests here, and will ask again.
_WATCHED_FOR = 60


class Readiness:
    """A drain begins with a notice: /readyz fails, but requests are still served, as a balancer takes time to react."""

    def __init__(self) -> None:
        self.is_draining = False
        self._asked_at = -math.inf
        self._notice_ends = math.inf

    def withdraw(self, notice: float) -> None:
        self.is_draining, self._notice_ends = True, monotonic() + notice

    @property
    def is_owed_time(self) -> bool:
        """Whether a load balancer is watching, and the notice that it was given has not run out."""
        return monotonic() < min(self._notice_ends, self._asked_at + _WATCHED_FOR)

    def answer(self) -> web.Response:
        if self.is_draining:
            return web.json_response({"status": "draining"}, status=503)
        self._asked_at = monotonic()
        return web.json_response({"status": "ready"})

    def admit(self, request: web.BaseRequest) -> None:
        """Refuses a request after the notice, unless no balancer could have sent its client elsewhere:
        one that comes back to its turn, and one whose connection was kept from before the drain, for a last time.
        """
        if monotonic() >= self._notice_ends and not ("Last-Event-ID" in request.headers or is_reused(request)):
            raise Refusal(503, "draining", "streamward is shutting down. Send the request again.", retryable=True)
