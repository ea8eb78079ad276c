"""The `refusals` section of a rule file: which mend answers which error."""

import re
from typing import Any, Literal

from msgspec import field

from streamward.config.settings import Name, Section, Status
from streamward.wire.dialects import DEFAULT, DIALECT_NAMED

MendName = Literal[
    "surrogates",
    "history",
    "thought_signatures",
    "signatures",
    "signature_blocks",
    "thinking_blocks",
    "item_ids",
    "lone_reasoning",
    "empty_calls",
    "call_names",
    "arguments",
    "blank_text",
    "empty_messages",
    "repeated_ids",
    "pairing",
    "stored_call",
    "unstored_call",
    "call_ids",
    "short_ids",
    "developer_role",
    "late_system",
    "no_system",
    "after_tool",
    "alternate",
    "text_parts",
    "image_size",
    "cache_marks",
    "effort",
    "no_limit",
    "thinking_switch",
    "token_limit",
    "token_room",
    "thinking_budget",
    "thinking_off",
    "adaptive_thinking",
    "field",
    "no_effort",
    "beta",
    "schema_shape",
    "schema_subset",
    "schema_keywords",
    "schema_patterns",
]


class RefusalExample(Section, frozen=True):
    body: Any
    status: Status = 400
    #: The refused request, or the fields of it that matter. If given, one of the rule's mends must change it.
    request: dict[str, Any] | None = None
    dialect: Name = DEFAULT.name

    def __post_init__(self) -> None:
        if self.dialect not in DIALECT_NAMED:
            raise ValueError(f"`dialect` must be one of {', '.join(DIALECT_NAMED)}")


class RefusalRule(Section, frozen=True, kw_only=True):
    """Matches when one of its `words`, `patterns`, `codes` or `params` does, and none of `unless`."""

    name: Name
    mends: list[MendName] = field(default_factory=list)
    #: The request is not mended, whatever else matches, as when the error is a matter of policy.
    final: bool = False
    #: Tried one by one, when `mends` leave the request as it was refused.
    otherwise: list[MendName] = field(default_factory=list)
    words: list[Name] = field(default_factory=list)
    #: Regular expressions, whose named groups give a mend its field or figure.
    patterns: list[Name] = field(default_factory=list)
    codes: list[Name] = field(default_factory=list)
    #: Shell-style patterns for the error's `param`.
    params: list[Name] = field(default_factory=list)
    #: Fields or figures for the mends, where the error names none.
    given: dict[str, str] = field(default_factory=dict)
    unless: list[Name] = field(default_factory=list)
    examples: list[RefusalExample] = field(default_factory=list)

    def __post_init__(self) -> None:
        if not (self.words or self.patterns or self.codes or self.params):
            raise ValueError("this rule would match no error; give it `words`, `patterns`, `codes` or `params`")
        if not (self.mends or self.final):
            raise ValueError("this rule would do nothing; give it `mends`, or `final: true`")
        for pattern in (*self.patterns, self.given.get("like", "")):
            try:
                re.compile(pattern)
            except re.error as error:
                raise ValueError(f"the pattern {pattern!r} is no regular expression: {error}") from None
