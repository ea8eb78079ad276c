"""APIs that generate text but that the proxy does not guard, each with the way to one that it does."""

import re
from typing import NamedTuple

from streamward.wire.dialect import Dialect


class Unguarded(NamedTuple):
    """An API and the advice for its users. `api` is a short, fixed name, fit for a metric's label."""

    api: str
    advice: str


_TO_CHAT = "Use an OpenAI-compatible client with"
_BY_PATH = {
    r":(streamR|r)awPredict": Unguarded("vertex", f"{_TO_CHAT} Vertex AI's base URL that ends in /openapi."),
    r"/model/.+/(converse(-stream)?|invoke(-with-response-stream)?)": Unguarded(
        "bedrock", f"{_TO_CHAT} Bedrock's base URL that ends in /openai/v1."
    ),
    r"/v[12]/chat": Unguarded("cohere", f"{_TO_CHAT} Cohere's base URL that ends in /compatibility/v1."),
    r"(?<!/chat)/completions?": Unguarded("completions", "Use /chat/completions instead."),
}
_ENDINGS = [(re.compile(rf"{pattern}/?$"), api) for pattern, api in _BY_PATH.items()]


def unguarded_websocket(dialect: Dialect) -> Unguarded:
    return Unguarded(f"{dialect.name}_websocket", "Turn the client's WebSocket transport off, so that it uses HTTP.")


def unguarded_api(path: str) -> Unguarded | None:
    """Returns the unguarded API that a POST to this path belongs to."""
    return next((api for ending, api in _ENDINGS if ending.search(path[-300:])), None)
