"""Token counts, as Responses gives them."""

from streamward.wire.jsonio import Json, as_dict, as_int
from streamward.wire.parts import Usage


def usage_in(counts: Json) -> Usage:
    of_prompt = as_dict(counts.get("input_tokens_details"))
    return Usage(
        as_int(counts.get("input_tokens")),
        as_int(counts.get("output_tokens")),
        as_int(of_prompt.get("cached_tokens")) or 0,
        as_int(of_prompt.get("cache_write_tokens")) or 0,
        as_int(as_dict(counts.get("output_tokens_details")).get("reasoning_tokens")) or 0,
    )


def counts_of(usage: Usage) -> Json:
    prompt, output = usage.prompt or 0, (usage.output or 0) + usage.extra_reasoning
    return {
        "input_tokens": prompt,
        "input_tokens_details": {"cached_tokens": usage.cached, "cache_write_tokens": usage.cache_write},
        "output_tokens": output,
        "output_tokens_details": {"reasoning_tokens": usage.reasoning + usage.extra_reasoning},
        "total_tokens": prompt + output,
    }
