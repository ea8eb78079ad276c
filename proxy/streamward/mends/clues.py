"""Reads a refusal: which rules match it, and what its words give a mend to go on."""

import re
from collections.abc import Iterable, Iterator

from streamward.config.refusal_rules import RefusalRule
from streamward.config.rules import matches
from streamward.wire.failure import ErrorClass, Failure
from streamward.wire.jsonio import as_dict, as_dicts, as_str, dumps

#: The named groups of one match.
Clue = dict[str, str]

#: The provider finds fault with the request itself.
_REFUSALS = (ErrorClass.BAD_REQUEST, ErrorClass.FORMAT_ERROR)
#: A rule may know better: templates fail with a 500, items with a 404, and token limits in an overflow's words.
_MENDABLE = (
    *_REFUSALS,
    *(ErrorClass.SERVER_ERROR, ErrorClass.MODEL_NOT_FOUND, ErrorClass.CONTEXT_OVERFLOW, ErrorClass.TOO_LARGE),
)
_AN_ID = re.compile(r"\b(?=[a-z_-]*\d)[\w-]{12,}")
#: The words of an error that says only that something is wrong, as in "Request contains an invalid argument."
_SAY_NOTHING = re.compile(
    r"bad|invalid|malformed|illegal|incorrect|improperly|formed|unprocessable|validation|failed|error|errors|request"
    r"|api|argument|arguments|param|params|parameter|parameters|input|entity|body|contains|provider|upstream|returned"
    r"|sent|no|text|an?|the|with|is|in|please|check|documentation|try|again|and|your|code|msg|message|type|status|id"
)
_ECHO = re.compile(r"""input(?:_value=|['"]:).*""")
_LONGEST = 8000
_MOST_CLUES = 32


def may_be_mended(failure: Failure) -> bool:
    return failure.error is not None and failure.kind in _MENDABLE and not failure.wants_stream


def is_refusal(failure: Failure) -> bool:
    """Whether the provider, or its chat template, finds fault with the request itself."""
    return failure.kind in _REFUSALS and failure.http_status in (400, 422, 500)


def is_mute(failure: Failure) -> bool:
    """Whether an error gives no hint at all of its cause."""
    return all(map(_SAY_NOTHING.fullmatch, re.findall(r"[^\W\d_]+", _AN_ID.sub("", failure.wording()))))


def gist_of(failure: Failure) -> int:
    """Give a number that is the same for two errors that differ only in their ids."""
    return hash(_AN_ID.sub("", said_in(failure).lower()))


def without_echo(said: str) -> str:
    """Remove the piece of the request that a validator quotes after its objection."""
    return _ECHO.sub("", said)


def param_of(failure: Failure) -> str:
    return as_str(as_dict(failure.error).get("param"))


def matching(rules: Iterable[RefusalRule], failure: Failure) -> Iterator[tuple[RefusalRule, list[Clue]]]:
    whole, codes, param = said_in(failure), failure.codes(), param_of(failure)
    for rule in rules:
        said = without_echo(whole) if rule.final else whole  # a prompt may well speak of policies
        lower = said.lower()
        if any(word.lower() in lower for word in rule.unless):
            continue
        found = (match for pattern in rule.patterns for match in re.finditer(pattern, said, re.IGNORECASE))
        clues = [{name: value for name, value in match.groupdict().items() if value} for match in found]
        if (
            any(word.lower() in lower for word in rule.words)
            or any(code.lower() in codes for code in rule.codes)
            or (param and matches(rule.params, param))
        ):
            clues.append({})
        if clues:
            yield rule, [({"field": param} if param else {}) | rule.given | clue for clue in clues[:_MOST_CLUES]]


def said_in(failure: Failure) -> str:
    """Return all that an error says, without a router's quoting. Its message comes first, in its own letter case."""
    error = as_dict(failure.error)
    details = as_dicts(error.get("detail")) or as_dicts(as_dict(error.get("message")).get("detail"))
    located = (dumps({"type": detail.get("type"), "loc": detail.get("loc")}).decode() for detail in details)
    # Many messages are refused for one field, each in a line of its own.
    lines = {re.sub(r",\d+,", ",", line): line for line in located}.values()
    message = failure.message[:_LONGEST]
    repeated = set(message.lower().splitlines())
    rest = (line for line in failure.wording().splitlines() if line not in repeated)
    return "\n".join([message, *lines, *rest])[: 2 * _LONGEST].replace("\\", "")
