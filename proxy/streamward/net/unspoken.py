"""Tells a 404 for an API that a server lacks from one for a model or an id, and says what it means."""

import re

from aiohttp import web

from streamward.config.plan import Endpoint
from streamward.wire.dialect import Dialect
from streamward.wire.failure import Failure, told_in_bytes
from streamward.wire.jsonio import as_dict, dumps, loads

# All that web frameworks and servers say of a path that they lack, where they do not quote it.
_NO_SUCH_PATH = re.compile(
    r"\W*(40[45]\W*)?((page|file|resource|route|url) )?(not found|(method )?not allowed)?\W*", re.I
)
_NO_TEXT = told_in_bytes(b"").message


def lacks(dialect: Dialect, status: int, body: bytes) -> bool:
    """Whether this answer to a request in `dialect` shows that the server has no such path."""
    if status not in (404, 405):
        return False
    message = told_in_bytes(body).message.removeprefix(_NO_TEXT)
    return bool(_NO_SUCH_PATH.fullmatch(message[:100]) or re.search(rf"{dialect.path}(?![/\w])", message))


def explain(response: web.Response, dialect: Dialect, upstream: Endpoint) -> None:
    """If that is why it failed, adds the cause to the provider's own words."""
    status, body = response.status, response.body or b""
    if not (isinstance(body, bytes) and lacks(dialect, status, body)):
        return
    told = told_in_bytes(body)
    message = (
        f"{told.message} (streamward: upstream `{upstream.pool}` has no {dialect.path}. Either its URL is wrong, or it "
        f"does not speak the {dialect.name.title()} API, and then a translator must stand between the two.)"
    )
    try:
        data = as_dict(loads(body))
    except ValueError:
        data = {}
    if not as_dict(data.get("error")):
        data |= dialect.error_body(Failure(message, status=status, error={"code": "unsupported_api"}))
    response.content_type = "application/json"
    response.body = dumps(data | {"error": data["error"] | {"message": message}})
