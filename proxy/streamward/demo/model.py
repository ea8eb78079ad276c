"""A scripted model that reads a continuation request as an obedient real one would."""

import re

from streamward.wire.jsonio import Json

_QUOTED = re.compile(r'must start with "(.*)"\Z', re.DOTALL)


def quote_in(messages: list[Json]) -> str | None:
    """Returns the words that the model is asked to begin with, or None if it is not asked."""
    found = _QUOTED.search(str(messages[-1].get("content")))
    return found[1] if found else None


def partial_in(messages: list[Json]) -> str:
    """Returns the model's own unfinished message, which is empty in the client's own request."""
    last = messages[-2 if quote_in(messages) is not None else -1]
    return str(last.get("content") or "") if last.get("role") == "assistant" else ""


def carried_on(answer: str, messages: list[Json]) -> str:
    """Returns what is still to be said of `answer`."""
    partial, quote = partial_in(messages), quote_in(messages)
    if quote and partial.endswith(quote):
        return quote + answer[len(partial) :]
    return answer[len(partial) :].lstrip() if quote else answer[len(partial) :]
