"""Says what a 404 means, where a server lacks the path of the client's API and no translation could help."""

from aiohttp import web

from streamward.config.plan import Endpoint
from streamward.wire.dialect import Dialect
from streamward.wire.failure import Failure, told_in_bytes
from streamward.wire.jsonio import as_dict, dumps, loads
from streamward.wire.unspoken import lacks


def explain(response: web.Response, dialect: Dialect, upstream: Endpoint) -> None:
    """Adds the cause to the provider's own words, if the response says that the server lacks the path."""
    status, body = response.status, response.body or b""
    if not (isinstance(body, bytes) and lacks(dialect, status, body)):
        return
    told = told_in_bytes(body)
    message = (
        f"{told.message} (streamward: upstream `{upstream.pool}` has no {dialect.path}. Either its URL is wrong, or it "
        f"does not speak the {dialect.name.title()} API, and the request could not be served in Chat either.)"
    )
    try:
        data = as_dict(loads(body))
    except ValueError:
        data = {}
    if error := as_dict(data.get("error")):
        data["error"] = error | {"message": message}
    else:
        data |= dialect.error_body(Failure(message, status=status, error={"code": "unsupported_api"}))
    response.content_type = "application/json"
    response.body = dumps(data)
