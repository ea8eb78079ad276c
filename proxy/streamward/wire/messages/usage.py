"""Token counts, as Messages gives them. Its `input_tokens` leaves out what was read from or written to a cache."""

from streamward.wire.jsonio import Json, as_dict, as_int
from streamward.wire.parts import Usage


def usage_in(counts: Json) -> Usage:
    cached = as_int(counts.get("cache_read_input_tokens")) or 0
    written = as_int(counts.get("cache_creation_input_tokens")) or 0
    prompt = (as_int(counts.get("input_tokens")) or 0) + cached + written
    reasoning = as_int(as_dict(counts.get("output_tokens_details")).get("thinking_tokens")) or 0
    return Usage(prompt or None, as_int(counts.get("output_tokens")), cached, written, reasoning)


def counts_of(usage: Usage) -> Json:
    counts: Json = {
        "input_tokens": max((usage.prompt or 0) - usage.cached - usage.cache_write, 0),
        "cache_creation_input_tokens": usage.cache_write,
        "cache_read_input_tokens": usage.cached,
        "output_tokens": (usage.output or 0) + usage.extra_reasoning,
    }
    if reasoning := usage.reasoning + usage.extra_reasoning:
        counts["output_tokens_details"] = {"thinking_tokens": reasoning}
    return counts
