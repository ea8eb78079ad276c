"""APIs that generate text but that the proxy does not guard, each with the way to one that it does."""

import re
from typing import NamedTuple

from streamward.wire.dialect import Dialect


class Unguarded(NamedTuple):
    """An API that is passed through, and the advice for its users."""

    #: A short, fixed name, fit for a metric's label.
    api: str
    title: str
    advice: str

    def notice(self, host: str) -> str:
        return f"Requests to {host} in {self.title} pass through unguarded. {self.advice}"


_TO_CHAT = "Use an OpenAI-compatible client with"
_BY_PATH = {
    r":(streamR|r)awPredict": Unguarded(
        "vertex", "a publisher's own API on Vertex AI", f"{_TO_CHAT} the base URL that ends in /openapi."
    ),
    r"/v1internal:(streamG|g)enerateContent": Unguarded(
        "code_assist", "the API of Gemini CLI's Google login", "Use a Gemini API key, or Vertex AI."
    ),
    r"/v1\w*/interactions": Unguarded("interactions", "Gemini's Interactions API", "Use generateContent."),
    r"/model/.+/(converse(-stream)?|invoke(-with-response-stream)?)": Unguarded(
        "bedrock", "Bedrock's own API", "Use Bedrock's base URL that ends in /openai/v1 or /anthropic."
    ),
    r"/v[12]/chat": Unguarded("cohere", "Cohere's own API", f"{_TO_CHAT} the base URL that ends in /compatibility/v1."),
    r"(?<!/chat)/completions?": Unguarded("completions", "the old Completions API", "Use /chat/completions instead."),
}
_ENDINGS = [(re.compile(rf"{pattern}/?$"), api) for pattern, api in _BY_PATH.items()]


def unguarded_websocket(dialect: Dialect) -> Unguarded:
    advice = "Turn the client's WebSocket transport off, so that it uses HTTP."
    return Unguarded(f"{dialect.name}_websocket", f"the {dialect.name.title()} API over a WebSocket", advice)


def unguarded_api(path: str) -> Unguarded | None:
    """Returns the unguarded API that a POST to this path belongs to."""
    return next((api for ending, api in _ENDINGS if ending.search(path[-300:])), None)
