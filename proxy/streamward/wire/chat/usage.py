"""Token counts, as Chat Completions gives them."""

from streamward.wire.jsonio import Json, as_dict, as_int
from streamward.wire.parts import Usage


def usage_in(counts: Json) -> Usage:
    prompt, output = as_int(counts.get("prompt_tokens")), as_int(counts.get("completion_tokens"))
    of_prompt = as_dict(counts.get("prompt_tokens_details"))
    # DeepSeek and Moonshot give the cached tokens beside the prompt's, and SGLang the reasoning beside the output's.
    cached = of_prompt.get("cached_tokens") or counts.get("prompt_cache_hit_tokens") or counts.get("cached_tokens")
    written = of_prompt.get("cache_write_tokens") or counts.get("cache_creation_input_tokens")
    thought = as_dict(counts.get("completion_tokens_details")).get("reasoning_tokens") or counts.get("reasoning_tokens")
    usage = Usage(prompt, output, as_int(cached) or 0, as_int(written) or 0, as_int(thought) or 0)
    # xAI and Gemini count the reasoning only in the total.
    if prompt and output is not None and (extra := (as_int(counts.get("total_tokens")) or 0) - prompt - output) > 0:
        usage.reasoning, usage.extra_reasoning = 0, extra
    return usage


def counts_of(usage: Usage) -> Json:
    prompt, output = usage.prompt or 0, (usage.output or 0) + usage.extra_reasoning
    written = {"cache_write_tokens": usage.cache_write} if usage.cache_write else {}
    return {
        "prompt_tokens": prompt,
        "completion_tokens": output,
        "total_tokens": prompt + output,
        "prompt_tokens_details": {"cached_tokens": usage.cached} | written,
        "completion_tokens_details": {"reasoning_tokens": usage.reasoning + usage.extra_reasoning},
    }
