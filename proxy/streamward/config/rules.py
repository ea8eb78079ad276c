"""The shape of a rule file: all that the proxy knows about providers and models."""

import re
from collections.abc import Iterable
from fnmatch import translate
from functools import lru_cache
from typing import Any, Literal

from msgspec import field

from streamward.config.agents import Agent
from streamward.config.call_formats import CallFormat
from streamward.config.refusal_rules import RefusalRule
from streamward.config.settings import Count, Name, Seconds, Section, Status
from streamward.wire.failure import ErrorClass
from streamward.wire.porting import Api
from streamward.wire.request import History


class ErrorExample(Section, frozen=True):
    body: Any
    status: Status = 200


class ErrorRule(Section, frozen=True, kw_only=True):
    """Matches when every condition that it gives holds; of `codes` and `words`, one hit is enough."""

    name: Name
    kind: ErrorClass = field(name="class")
    status: list[Status] = field(default_factory=list)
    codes: list[Name] = field(default_factory=list)
    words: list[Name] = field(default_factory=list)
    also: list[Name] = field(default_factory=list)
    unless: list[Name] = field(default_factory=list)
    providers: list[Name] = field(default_factory=list)
    #: Only for an error inside a reply, or only for one that came as an HTTP status.
    in_stream: bool | None = None
    final: bool = False
    #: The HTTP status for the client, if the error came inside a stream with none.
    told_as: Status | None = None
    #: The error code for the client, where it would know the error neither by the provider's code nor by its words.
    told_code: Name | None = None
    history: History | None = None
    #: The error objects only to a request that is not streamed, so it explains nothing when a probe gets it.
    wants_stream: bool = False
    examples: list[ErrorExample] = field(default_factory=list)

    def __post_init__(self) -> None:
        if not (self.status or self.codes or self.words):
            raise ValueError("this rule would match every error; give it `words`, `codes` or `status`")


class TextExample(Section, frozen=True):
    text: str
    answer: str = ""
    reasoning: str = ""
    model: str = ""


class Tag(Section, frozen=True):
    open: Name
    close: Name
    #: An ordinary word, which a prompt may have asked for.
    plain: bool = False
    #: What starts a tool call in this family, and so ends the reasoning too.
    until: list[Name] = field(default_factory=list)
    #: Markers that only announce the answer.
    then: list[Name] = field(default_factory=list)
    #: The opener could begin an ordinary answer, so the block counts only once its closer has come.
    needs_closer: bool = False
    models: list[Name] = field(default_factory=list)
    examples: list[TextExample] = field(default_factory=list)


class Prefill(Section, frozen=True):
    request: dict[str, Any] = field(default_factory=dict)
    message: dict[str, Any] = field(default_factory=dict)
    #: Replaces the end of the base URL's path, from its version on.
    base_path: Name | None = None
    #: The provider refuses or drops white space at the end of the prefill.
    trim: bool = False
    except_models: list[Name] = field(default_factory=list)
    #: The provider refuses a prefill in a request that offers tools.
    except_with_tools: bool = False
    #: A hosted API whose docs promise the prefill, and that refuses one which it cannot do. So it needs no proof.
    strict: bool = False


class Queue(Section, frozen=True):
    comment: Name
    up_to: Seconds


class Truncation(Section, frozen=True):
    """How a server shows that it drops the start of a prompt which does not fit, and what the user can do about it."""

    advice: Name
    #: Stands in the event that has its token counts, and so gives it away at any address.
    fingerprint: Name | None = None
    #: What its chat templates say when the user's message is among what was dropped.
    errors: list[Name] = field(default_factory=list)


class Provider(Section, frozen=True):
    name: Name
    hosts: list[Name] = field(default_factory=list)
    #: The APIs that it speaks, besides its own. A client of any other is translated into the first.
    api: list[Api] = field(default_factory=list)
    #: Response headers that give the provider away, each with a pattern for its value.
    headers: dict[str, Name] = field(default_factory=dict)
    history: History | None = None
    key_header: Name | None = None
    #: Patterns that only this vendor's keys fit, so that a client's key can be kept from other vendors.
    keys: list[Name] = field(default_factory=list)
    local: bool = False
    #: It hands each request to one of several providers, so what one reply shows does not hold for the next.
    router: bool = False
    #: It never leaves reasoning in the answer without an opening tag, so no text waits for a closer.
    parses_reasoning: bool = False
    #: Where tools are offered, it refuses an assistant message without reasoning, so the proxy's own carry some.
    needs_reasoning: bool = False
    queue: Queue | None = None
    #: A stream that closes cleanly after whole tool calls is whole, though it says nothing of a finish.
    calls_end_unannounced: bool = False
    prefill: Prefill | None = None
    truncation: Truncation | None = None


class Model(Section, frozen=True):
    match: list[Name]
    closer_only: Literal["hold", "live", "off"] | None = None
    closer: Name = "</think>"
    #: The model does not always think. Unless the request asks for reasoning, only text that begins so is held.
    thoughts_begin: list[Name] = field(default_factory=list)
    mid_answer: bool | None = None
    history: History | None = None
    context_window: Count | None = None
    examples: list[TextExample] = field(default_factory=list)


class Allowance(Section, frozen=True):
    """Raises the default timeouts when every condition that it gives holds."""

    name: Name
    prompt_tokens: Count | None = None
    models: list[Name] = field(default_factory=list)
    tools: bool = False
    local: bool = False
    reasoning: bool = False
    first_output: Seconds | None = None
    idle: Seconds | None = None
    non_streamed: Seconds | None = None
    #: The silence before the first output, and in mid-answer, after which a second attempt starts.
    race_first_output: Seconds | None = None
    race_idle: Seconds | None = None


class Rewrite(Section, frozen=True):
    find: Name
    replace: str = ""
    #: A token of the model's own, which stays in code, in quotes and in a conversation about it.
    token: bool = False
    models: list[Name] = field(default_factory=list)
    examples: list[TextExample] = field(default_factory=list)


class WaitExample(Section, frozen=True):
    tool: Name
    arguments: dict[str, Any] = field(default_factory=dict)
    result: str = ""


class Wait(Section, frozen=True):
    """Describes tool calls that wait or poll, so that an agent may repeat them. One hit is enough."""

    name: Name
    #: Patterns for the tool's name.
    tools: list[Name] = field(default_factory=list)
    #: Regular expressions for the values of the arguments, one to a line, and for the text of the result.
    arguments: str = ""
    results: str = ""
    examples: list[WaitExample] = field(default_factory=list)

    def __post_init__(self) -> None:
        for pattern in (self.arguments, self.results):
            try:
                re.compile(pattern)
            except re.error as error:
                raise ValueError(f"`{pattern}` is not a regular expression: {error}") from None


class Rules(Section, frozen=True):
    errors: list[ErrorRule] = field(default_factory=list)
    finish_reasons: dict[str, ErrorClass] = field(default_factory=dict)
    tags: list[Tag] = field(default_factory=list)
    providers: list[Provider] = field(default_factory=list)
    models: list[Model] = field(default_factory=list)
    allowances: list[Allowance] = field(default_factory=list)
    rewrites: list[Rewrite] = field(default_factory=list)
    call_formats: list[CallFormat] = field(default_factory=list)
    refusals: list[RefusalRule] = field(default_factory=list)
    waits: list[Wait] = field(default_factory=list)
    agents: list[Agent] = field(default_factory=list)

    def then(self, later: "Rules") -> "Rules":
        """These rules, with `later` consulted after them."""
        lists = {name: getattr(self, name) + getattr(later, name) for name in _LISTS}
        own = {word.lower(): kind for word, kind in self.finish_reasons.items()}
        return Rules(finish_reasons=later.finish_reasons | own, **lists)

    def includes(self, other: "Rules") -> bool:
        return all(rule in getattr(self, name) for name in _LISTS for rule in getattr(other, name))


_LISTS = [name for name in Rules.__struct_fields__ if name != "finish_reasons"]


def matches(patterns: Iterable[str], name: str) -> bool:
    """Whether `name` fits one of the shell-style patterns, in any letter case."""
    return _compiled(tuple(patterns)).match(name) is not None


@lru_cache(maxsize=1024)
def _compiled(patterns: tuple[str, ...]) -> re.Pattern[str]:
    return re.compile("|".join(map(translate, patterns)) or "(?!)", re.IGNORECASE)
