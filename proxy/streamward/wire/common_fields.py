"""The fields of Chat Completions, Responses and Messages, and of the servers that imitate them."""

from math import inf

from streamward.wire.api_fields import ApiFields

_RELIED_ON = (
    *("model", "messages", "input", "prompt", "system", "instructions", "stream", "stop", "stop_sequences", "n"),
    *("tools", "tool_choice", "parallel_tool_calls", "functions", "function_call", "max_tool_calls", "mcp_servers"),
    *("max_tokens", "max_completion_tokens", "max_output_tokens", "n_predict", "response_format", "text", "format"),
    *("output_config", "output_format", "logprobs", "top_logprobs", "logit_bias", "modalities", "audio", "prediction"),
    *("store", "include", "previous_response_id", "conversation", "thread", "container", "background", "truncation"),
    *("context_management", "service_tier", "inference_geo", "web_search_options", "search_parameters", "documents"),
    *("grammar", "json_schema", "guided_json", "guided_regex", "guided_choice", "guided_grammar", "structured_outputs"),
    *("provider", "models", "route", "plugins", "options", "extra_body", "data_sources", "anthropic_version"),
    *("continue_final_message", "add_generation_prompt", "enable_search", "echo", "suffix", "best_of"),
    "safety_identifier",
)

COMMON_FIELDS = ApiFields(
    sampling={
        "temperature": (0, 2),
        "top_p": (0, 1),
        "top_k": (-1, inf),
        "min_p": (0, 1),
        "repetition_penalty": (0, 2),
        "repeat_penalty": (0, 2),
        "presence_penalty": (-2, 2),
        "frequency_penalty": (-2, 2),
        "seed": (-inf, inf),
    },
    effort=(
        *("reasoning_effort", "reasoning.effort", "output_config.effort", "reasoning", "thinking", "enable_thinking"),
        *("chat_template_kwargs", "verbosity", "text.verbosity"),
    ),
    caching=("cache_control", "prompt_cache_key", "prompt_cache_retention"),
    reporting=(
        *("user", "metadata", "client_metadata", "usage", "reasoning.summary", "thinking.display", "stream_options"),
        *("stream_options.include_usage", "stream_options.continuous_usage_stats"),
        *("stream_options.include_obfuscation", "include_reasoning"),
    ),
    defaults={
        **{"top_p": 1, "presence_penalty": 0, "frequency_penalty": 0, "n": 1},
        **{"logprobs": False, "parallel_tool_calls": True, "service_tier": "auto"},
        "web_search_options": None,  # an empty one turns the search on
    },
    restricting={"prompt_cache_retention": ("24h",), "include": (["reasoning.encrypted_content"],)},
    together=(("presence_penalty", "frequency_penalty"),),
    routing=("provider", "models", "route", "providerOptions", "service_tier", "inference_geo", "anthropic_beta"),
    known=frozenset(_RELIED_ON),
    notes=(
        *("cache_control", "reasoning", "reasoning_content", "reasoning_details", "thinking_blocks", "extra_content"),
        *("annotations", "provider_specific_fields", "index", "status", "phase", "timestamp", "parsed"),
        *("parsed_arguments", "eager_input_streaming", "defer_loading", "input_examples", "namespace"),
    ),
    holders=("messages", "input", "system", "tools"),
    nests=("content", "tool_calls", "function"),
    nullable=("content",),
    beta_header="anthropic-beta",
)
