"""Errors that the proxy itself answers with."""

from aiohttp import web

from streamward.wire.dialect import Dialect
from streamward.wire.failure import request_id_headers
from streamward.wire.jsonio import dumps


class Refusal(Exception):
    """A request that the proxy does not send on. `retryable`: it may succeed if it is sent again."""

    def __init__(self, status: int, code: str, message: str, *, retryable: bool = False) -> None:
        super().__init__(message)
        self.status, self.code, self.message, self.retryable = status, code, message, retryable
        self.headers = {"retry-after": "1"} if retryable else {"x-should-retry": "false"}

    def response(self, dialect: Dialect, request_id: str = "") -> web.Response:
        mark = {"streamward": {"request_id": request_id}} if request_id else {}
        body = dumps(dialect.refusal_body(self.status, self.code, self.message) | mark)
        headers = self.headers | (request_id_headers(request_id, {}) if request_id else {})
        return web.Response(status=self.status, body=body, content_type="application/json", headers=headers)
