"""Makes text safe to show anywhere, and holds the plain words for what happened and what to do about it."""

import unicodedata

from streamward.wire.failure import ErrorClass

LONGEST_NAME = 100
NO_TURNS = "streamward saw no LLM turns."

_REPAIRS = {
    "retry": "retried",
    "failover": "failed over",
    "probe": "probed",
    "resume": "resumed",
    "race": "raced a stall",
    "correction": "corrected by the model",
    "mend": "request mended",
    "history": "earlier reasoning converted",
    "think_tags": "think tags moved",
    "rewrite": "text rewritten",
    "text_cumulative": "repeated text dropped",
    "padding_dropped": "trailing padding dropped",
    "usage_estimated": "usage estimated",
    "finish_added": "finish reason added",
    "finish_mapped": "finish reason mapped",
    "events_added": "missing events added",
    "converted": "reply converted",
    "tool_call_repaired": "tool call repaired",
    "tool_call_lifted": "tool call lifted from text",
    "tool_call_dropped": "cut tool call dropped",
    "tool_call_flawed": "wrong tool call passed on",
    "tool_call_mismatch": "marked for a schema mismatch",
    "json_unwrapped": "JSON unwrapped",
    "json_invalid": "invalid JSON passed on",
    "lap_broken": "agent left a lap of repeated calls",
    "lap": "agent is repeating its calls",
    "repetitive": "marked repetitive",
    "empty": "marked empty",
    "prompt_truncated": "marked for a prompt that the server cut short",
}

#: What guarding would try next, to follow "would".
_STEPS = {
    "failover": "fail over",
    "race": "race a second attempt",
    "mend": "mend the request",
    "correction": "ask the model to correct its reply",
    "proof": "resume",
    "translation": "translate the request to Chat",
    "stop": "end the reply with an error",
}

ANOTHER_TARGET = "If it recurs, add a second target to the route."
_TELL_THE_PROVIDER = f"Quote the provider's request id to the provider. {ANOTHER_TARGET}"
_OF_THE_MODEL = "If it recurs, look for a change of model, quantisation, chat template or sampling settings."
ADVICE: dict[str, str] = {
    ErrorClass.RATE_LIMIT: "Raise the quota, add a key or a target, or let `retry.max_wait` sit out a longer wait.",
    ErrorClass.OVERLOADED: f"The provider is short of capacity. {ANOTHER_TARGET}",
    ErrorClass.SERVER_ERROR: _TELL_THE_PROVIDER,
    ErrorClass.CORRUPT_STREAM: _TELL_THE_PROVIDER,
    ErrorClass.EMPTY_REPLY: _TELL_THE_PROVIDER,
    ErrorClass.TRANSPORT: f"Look for a gateway with a time limit on the way to the provider. {ANOTHER_TARGET}",
    ErrorClass.TIMEOUT: f"If the model is only slow, raise the route's `timeouts`. {ANOTHER_TARGET}",
    ErrorClass.BROKEN_TOOL_CALL: _OF_THE_MODEL,
    ErrorClass.REPETITION: _OF_THE_MODEL,
    ErrorClass.INVALID_OUTPUT: "Use a server that enforces the format, or state the format in the prompt too.",
    ErrorClass.AUTH: "Replace the key: the client's, or the upstream's if the proxy holds one.",
    ErrorClass.BILLING: "Add credit to the account, or raise its spending limit.",
    ErrorClass.MODEL_NOT_FOUND: "Check the model's name in the client and the route, and the upstream's `url`.",
    ErrorClass.FORMAT_ERROR: "The provider refuses the form of the conversation. Change what the client sends.",
    ErrorClass.CONTEXT_OVERFLOW: "Have the client shorten the conversation, or add a target with a larger window.",
    ErrorClass.CONTENT_POLICY: "The provider's safety filter stopped it. Only another request can help.",
    ErrorClass.BAD_REQUEST: "The provider refuses this request. Change what the client sends.",
    ErrorClass.TOO_LARGE: "Have the client send less, or raise the limit that the error names.",
    "connect": "Check the upstream's URL and the network. `streamward check` tries each upstream.",
    "seam": "Its model did not go on from the cut. Add a target that takes a prefill.",
    "proxy": "streamward itself ended the turn. If the error names a limit, raise it.",
    "budget": "The budget for wasted tokens was spent. Find what wastes them, or raise `limits.wasted_tokens`.",
    "no_room": "Raise `retry.total`, so that streamward can mend the request and send it again.",
    "bug": "This is a bug in streamward. Report the line of the log: it holds no user data.",
    "unanswered": "The client gave up on a silent provider. Set `race` below the client's timeout, or raise that.",
    "mend": "The client sends what this provider refuses. Make the same change there, and save a request.",
    "lap": "An agent may be stuck. Look at it, or set `guards.laps: stop`. If it only polls, add a rule under `waits`.",
    "whole": "Nothing: the client got a whole answer.",
    "left": "Nothing: the client closed the connection.",
    "open": "Wait: the turn has not ended.",
}


def printable(text: str) -> str:
    """Replace line breaks, terminal escapes, changes of direction and halves of surrogate pairs."""
    return text if text.isprintable() else "".join(char if _is_shown(char) else "\ufffd" for char in text)


def _is_shown(char: str) -> bool:
    # Python calls every space but ASCII's unprintable, and also the joiners that Persian and emoji need.
    return char.isprintable() or char in "\u200c\u200d" or unicodedata.category(char) == "Zs"


def model_name(name: str) -> str:
    """Make a model's name fit to show. Clients choose it, so it can be of any length and hold anything."""
    return printable(shortened(name, LONGEST_NAME)) or "(unnamed)"


def shortened(text: str, most: int) -> str:
    return text if len(text) <= most else text[: most - 1] + "…"


def repair_in_words(repair: str) -> str:
    return _REPAIRS.get(repair, repair.replace("_", " "))


def step_in_words(step: str) -> str:
    return _STEPS.get(step, step)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def listed(counts: dict[str, int]) -> str:
    return ", ".join(f"{count:,} {name.replace('_', ' ')}" for name, count in counts.items())
