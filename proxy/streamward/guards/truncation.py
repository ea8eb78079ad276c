"""Finds out that a server has dropped part of a long prompt, as Ollama does, and answered as if it had read it all."""

import re
from collections.abc import Iterable

from streamward.config.rules import Truncation
from streamward.guards.guard import Context
from streamward.wire.conversation import Content, Conversation, TextContent, ToolCall, ToolResult
from streamward.wire.dialect import Dialect
from streamward.wire.failure import ErrorClass, Failure, Origin
from streamward.wire.jsonio import dumps

MARK = "prompt_truncated"
# No tokenizer puts two words into one token, or more than a few characters of a script that has no spaces.
_AT_LEAST_A_TOKEN = re.compile(r"[\u0e00-\u0e7f\u3040-\u9fff]{1,6}|[^\W_\u0e00-\u0e7f\u3040-\u9fff]+")
#: The words are counted only if the server's count is below this share of the estimate from the request's size.
_SUSPECT_SHARE = 0.8
_SMALLEST_PROMPT = 200
# More than any window holds. Counting further would hold up other streams.
_MOST_COUNTED = 2_000_000


def dropped_prompt(context: Context, dialect: Dialect, usage_payload: bytes) -> Failure | None:
    """Returns the overflow behind a whole reply whose server counted fewer tokens than the prompt has words."""
    usage, request = context.reply.usage, context.request
    if not (usage and usage.prompt and usage.prompt > _SMALLEST_PROMPT):
        return None
    truncation = _truncation_of(context, dialect, usage_payload)  # first, since the estimate reads the whole body
    if not truncation or usage.prompt >= _SUSPECT_SHARE * request.prompt_tokens:
        return None
    if usage.prompt >= (least := _fewest_tokens(request.conversation)):
        return None
    what = f"The server read {usage.prompt:,} tokens of a prompt that has at least {least:,}, and dropped the rest."
    return _overflow(f"{what} {truncation.advice}", Origin.GUARD)


def overflow_behind(failure: Failure, context: Context, dialect: Dialect) -> Failure:
    """Returns a template's complaint that the user's message is missing as an overflow, if the request has one."""
    truncation = _truncation_of(context, dialect, b"") if failure.error else None
    if not (truncation and any(words.lower() in failure.wording() for words in truncation.errors)):
        return failure
    if not any(message.role == "user" and message.text for message in context.request.conversation.messages):
        return failure
    why = "The server dropped the user's message, to fit the prompt into the model's context length."
    return dialect.in_own_terms(
        _overflow(f"{failure.message} (streamward: {why} {truncation.advice})", Origin.PROVIDER)
    )


def _overflow(message: str, origin: Origin) -> Failure:
    return Failure(message, ErrorClass.CONTEXT_OVERFLOW, 400, origin=origin, rule=MARK)


def _truncation_of(context: Context, dialect: Dialect, usage_payload: bytes) -> Truncation | None:
    """The server is known by the config or its host, by speaking its own API, or by a mark in its reply."""
    if context.plan.policy.guards.dropped_prompt == "off":
        return None
    for provider in (context.target.provider, *context.plan.rules.providers):
        if truncation := provider.truncation:
            is_marked = truncation.fingerprint is not None and truncation.fingerprint.encode() in usage_payload
            if provider is context.target.provider or provider.name == dialect.vendor or is_marked:
                return truncation
    return None


def _fewest_tokens(conversation: Conversation) -> int:
    """Counts the words that every chat template shows the model. Past reasoning and tools' schemas may be left out."""
    content = [*conversation.system, *(piece for message in conversation.messages for piece in message.content)]
    return _AT_LEAST_A_TOKEN.subn("", "\n".join(_texts(content))[:_MOST_COUNTED])[1]


def _texts(content: Iterable[Content]) -> Iterable[str]:
    for piece in content:
        if isinstance(piece, TextContent):
            yield piece.text.rpartition("</think>")[2]
        elif isinstance(piece, ToolResult):
            yield from _texts(piece.content)
        elif isinstance(piece, ToolCall):
            yield piece.arguments if isinstance(piece.arguments, str) else dumps(piece.arguments).decode()
