# How to read a provider's error. The first rule that matches wins; with none, the status decides.
# A 5xx that no rule matches is opaque, and is probed. So a rule for wording that says nothing is only for
# errors inside a stream (status 200), where an answer is resumed only after an error that a rule knows.
errors:
  # OpenRouter gives a request that it cannot parse the code of OpenAI's safety stop.
  - name: unparsed-request
    class: bad_request
    codes: [invalid_prompt]
    also: [invalid responses api request]
    examples:
      - {status: 400, body: {error: {code: invalid_prompt, message: Invalid Responses API request}}}

  # Codes first: they are surer than wording. A safety stop leads, whatever type or status it comes under.
  - name: policy-code
    class: content_policy
    codes: [cyber_policy, bio_policy, misalignment_policy_violation, invalid_prompt, image_content_policy_violation,
            content_filter, content_policy_violation, moderation_blocked, responsibleaipolicyviolation,
            data_inspection_failed, datainspectionfailed, refusal, "1301"]
    examples:
      - {status: 400, body: {error: {message: The response was filtered., code: content_filter}}}
      - {body: {error: {message: Please try again later., type: server_error, code: cyber_policy}}}

  - name: data-residency
    class: bad_request
    final: true
    codes: [data_residency_mismatch, inference_geo_required]
    examples:
      - {body: {error: {message: This project is bound to another region., code: data_residency_mismatch}}}

  - name: tool-use-failed
    class: broken_tool_call
    codes: [tool_use_failed]
    examples:
      - {status: 400, body: {error: {message: Failed to call a function., code: tool_use_failed}}}

  - name: context-code
    class: context_overflow
    codes: [context_length_exceeded, exceed_context_size_error, too_many_prompt_tokens, too_many_tokens,
            model_context_window_exceeded, model_max_prompt_tokens_exceeded]
    examples:
      - {status: 400, body: {error: {message: Too big., type: exceed_context_size_error}}}

  # Alibaba words its limit per minute as OpenAI words an empty account.
  - name: quota-per-minute
    class: rate_limit
    words: [allocated quota exceeded, "error-code#token-limit"]
    unless: [free allocated]
    examples:
      - {status: 429, body: {error: {message: Allocated quota exceeded., code: insufficient_quota}}}

  - name: quota-code
    class: billing
    told_as: 429  # as OpenAI and Anthropic answer when the request is not streamed
    codes: [insufficient_quota, credit_balance_exhausted, usage_limit_exceeded, usage_limit_reached, session_budget_exceeded,
            api_key_spend_limit_exceeded, project_spend_limit_exceeded, organization_spend_limit_exceeded,
            organization_usage_limit_exceeded, contract_spend_limit_reached, enforced_spend_limit_reached]
    examples:
      - {status: 429, body: {error: {message: No more this month., type: rate_limit_error, code: project_spend_limit_exceeded}}}
      - {body: {type: error, error: {message: You exceeded your current quota., code: insufficient_quota}}}

  - name: billing-code
    class: billing
    codes: [billing_error, billing_hard_limit_reached, billing_not_active, insufficient_balance,
            insufficient_credits, arrearage, usage_not_included, exceeded_current_quota_error, budget_exceeded,
            linked_billing_required, linked_organization_billing_unavailable, linked_organization_spend_limit_reached,
            user_profile_billing_not_authorized, user_profile_not_billable]
    examples:
      - {status: 400, body: {error: {message: The limit has been reached., code: billing_hard_limit_reached}}}

  - name: model-code
    class: model_not_found
    codes: [model_not_found, deploymentnotfound, model_decommissioned, model_not_available, unknown_model]
    examples:
      - {status: 404, body: {error: {message: Please wait and try again., code: DeploymentNotFound}}}

  - name: request-over-rate-limit
    class: rate_limit
    final: true  # the request alone is larger than a minute's allowance
    words: [request too large for]
    examples:
      - {status: 429, body: {error: {message: "Request too large for m on tokens per min (TPM)", code: rate_limit_exceeded}}}

  # Ahead of the rate codes, which gateways put on every 429.
  - name: out-of-credit
    class: billing
    words: [insufficient credit, insufficient balance, insufficient funds, credit balance, payment required, out of funds,
            out of credits, out of extra usage, included credits, all available credits, credits are depleted, billing hard limit,
            hard billing limit, budget limit exceeded, budget has been exceeded, reached your specified, monthly spending cap,
            monthly spending limit, free allocated quota, 余额不足]
    examples:
      - {status: 500, body: {type: error, error: {type: api_error, message: insufficient balance (1008)}}}
      - {status: 429, body: {error: {type: rate_limit_error, message: Insufficient balance or no resource package.}}}
      - {status: 400, body: {error: {type: invalid_request_error, message: "You're out of extra usage."}}}

  - name: rate-code
    class: rate_limit
    codes: [rate_limit_exceeded, rate_limit_error, rate_limit, ratelimitreached, resource_exhausted, too_many_requests,
            throttling, throttling.ratequota, throttling.allocationquota, throttlingexception, slow_down,
            "1302", "1303", "1305"]
    examples:
      - {body: {error: {code: "1302", message: High concurrency usage of this API.}}}
      - {status: 429, body: {error: {message: Check your plan and billing details., status: RESOURCE_EXHAUSTED}}}

  - name: overload-code
    class: overloaded
    codes: [overloaded_error, server_is_overloaded, server_overloaded, engine_overloaded, engine_overloaded_error,
            provider_overloaded, flex_unavailable, capacity_exceeded, upstream_unavailable, unavailable_error]
    examples:
      - {body: {type: error, error: {type: overloaded_error, message: Overloaded}}}

  - name: permission-code
    class: auth
    told_as: 403
    codes: [permission_error, permission_denied]
    examples:
      - {body: {type: error, error: {type: permission_error, message: Not for this key.}}}

  - name: timeout-code
    class: timeout
    status: [200]
    codes: [timeout_error, request_timeout, vector_store_timeout, timeout, deadline_exceeded]
    examples:
      - {body: {type: error, error: {type: timeout_error, message: It took too long.}}}

  - name: request-too-large
    class: bad_request
    status: [200]
    told_as: 413
    codes: [request_too_large]
    examples:
      - {body: {type: error, error: {type: request_too_large, message: Send less.}}}

  - name: bad-image
    class: bad_request
    status: [200]
    codes: [invalid_image, invalid_image_format, invalid_base64_image, invalid_image_url, invalid_image_mode, image_too_large,
            image_too_small, image_parse_error, image_file_too_large, image_file_not_found, empty_image_file,
            unsupported_image_media_type, failed_to_download_image]
    examples:
      - {body: {type: error, code: invalid_image_url, message: That did not work.}}

  - name: auth-code
    class: auth
    codes: [invalid_api_key, authentication_error, api_key_invalid, unauthenticated,
            account_deactivated, organization_on_hold]
    examples:
      - {status: 400, body: {error: {message: Bad argument., details: [{reason: API_KEY_INVALID}]}}}

  # Reasoning sent back in the history. `history` names the change with which the request is sent once more.
  - name: reasoning-required
    class: bad_request
    history: require
    words: [reasoning_content]
    also: [missing, must be passed back, required]
    unless: [extra inputs, extra_forbidden, unsupported]
    examples:
      - {status: 400, body: {error: {message: The reasoning_content in the thinking mode must be passed back to the API.}}}

  - name: reasoning-rejected
    class: bad_request
    history: drop
    status: [400, 422]
    words: [reasoning_content]
    examples:
      - {status: 400, body: {error: {message: "messages.1: property 'reasoning_content' is unsupported"}}}
      - {status: 422, body: {detail: [{msg: Extra inputs are not permitted, loc: [body, messages, 1, reasoning_content]}]}}

  - name: foreign-item
    class: bad_request
    status: [401]
    words: [does not belong to this connection]
    examples:
      - {status: 401, body: {error: {message: input item ID does not belong to this connection}}}

  # Wording.
  - name: out-of-quota
    class: billing
    words: [exceeded your current quota]
    unless: [per minute, per second, concurren, retry in, try again in, rate-limit, rate limit]
    examples:
      - {status: 429, body: {error: {message: "You exceeded your current quota, please check your plan."}}}

  - name: out-of-memory
    class: overloaded
    words: [out of memory, insufficient memory, memory limit exceeded, prefill would require]
    examples:
      - {status: 500, body: {error: "CUDA error: out of memory"}}

  - name: rate-wording
    class: rate_limit
    words: [rate limit, rate-limit, ratelimit, too many requests, throttled, requests per min, tokens per min,
            resource exhausted, resource has been exhausted, "too many tokens, please wait", too many tokens per,
            too many concurrent]
    examples:
      - {body: {message: "Too many tokens, please wait before trying again."}}
      - {body: {error: {message: Rate limit exceeded}}}

  - name: overload-wording
    class: overloaded
    words: [overloaded, at capacity, over capacity, server is busy, servers are busy, high demand, loading model]
    unless: [error loading model, overloaded function, overloaded method, downloading model]
    examples:
      - {body: {error: The model is currently at capacity.}}

  # The rules below go by looser wording, which must not overrule a status as plain as this one.
  - name: rate-status
    class: rate_limit
    status: [429]
    examples:
      - {status: 429, body: {error: {message: Your plan allows 3 calls a minute at this context length.}}}

  # Alibaba's words for it mention neither a context nor tokens, so no client would compact.
  - name: input-length-range
    class: context_overflow
    told_code: context_length_exceeded
    words: [range of input length]
    examples:
      - {status: 400, body: {error: {message: "Range of input length should be [1, 997952]", code: invalid_parameter_error}}}

  - name: context-wording
    class: context_overflow
    words: [context length, context size, context window, maximum context, context limit, prompt is too long,
            prompt too long, input is too long, input too long, too many tokens, max_model_len, maximum model length,
            maximum prompt length, maximum allowed input length, input token count, input tokens exceed,
            length of all messages is too long, context overflow, exceeded model token limit,
            reduce the length of the messages, prompt token count of, prompt exceeds max length,
            maximum input length, more than max tokens allowed,
            "`inputs` tokens + `max_new_tokens`", 超过最大长度, 上下文长度]
    unless: [search context size]
    examples:
      - {status: 500, body: {error: {code: 500, message: Context size has been exceeded., type: server_error}}}
      - {body: {error: "The number of tokens to keep is greater than the context length"}}
      - {status: 400, body: {error: {message: Requested input length 268893 exceeds maximum input length 202751}}}

  - name: template-error
    class: format_error
    words: [error rendering, rendering prompt, jinja, chat template, templateerror, roles must alternate, no user query found]
    examples:
      - {status: 500, body: {error: {message: "Jinja Exception: Conversation roles must alternate"}}}
      - {body: {error: Error rendering prompt with jinja template}}

  - name: account-banned
    class: auth
    words: [previous policy violation, account is deactivated]
    examples:
      - {body: {error: {code: 403, message: Blocked for a previous policy violation.}}}

  - name: policy-wording
    class: content_policy
    words: [content policy, content management policy, usage policy, usage policies, content exists risk, new_sensitive,
            inappropriate content, input was flagged, flagged by, content filtering policy]
    examples:
      - {status: 400, body: {error: {message: Content Exists Risk}}}
      - {body: {type: error, error: {type: invalid_request_error, message: Output blocked by content filtering policy}}}

  - name: bad-key
    class: auth
    words: [invalid api key, incorrect api key, api key not valid, invalid x-api-key, unable to authenticate,
            authentication fail, authentication error, token expired, token has expired]
    examples:
      - {status: 400, body: {errors: [{code: 10001, message: Unable to authenticate request}]}}

  - name: unknown-model
    class: model_not_found
    words: [model not found, invalid model, unknown model, no such model, not a valid model, not supported model,
            model not exist, supported api model names]
    unless: [invalid model output, invalid model response]
    examples:
      - {status: 400, body: {error: {message: x/y is not a valid model ID, code: 400}}}
      - {status: 400, body: {error: {message: "The supported API model names are a or b, but you passed c."}}}

  - name: missing-model
    class: model_not_found
    words: [does not exist, not found]
    also: ["model `", "model '", 'model "']
    unless: ["tool '", "tool `", "function '", "file '", "file `"]
    examples:
      - {body: {error: "model 'qwen9' not found"}}

  - name: streaming-required
    wants_stream: true
    class: bad_request
    status: [400, 403, 405, 415, 422]
    words: [only support stream, only supports stream, stream must be, streaming must be, stream parameter,
            streaming is required, must have stream, non-stream, stream=true, "'stream'", "`stream`", '"stream"']
    unless: [upstream must be, upstream parameter, stream_options]
    examples:
      - {status: 400, body: {error: {message: "This model only support stream mode, please enable the stream parameter."}}}
      - {status: 400, body: {detail: Stream must be set to true}}

  # Some gateways type their own lost connection as the client's mistake.
  - name: gateway-lost-connection
    class: transport
    codes: [invalid_request_error]
    also: [stream disconnected, stream closed before, connection reset, connection closed, peer closed connection]
    examples:
      - {body: {error: {message: "stream error: stream disconnected before completion", type: invalid_request_error}}}

  - name: unsupported-feature
    class: bad_request
    status: [403]
    words: [is not supported with]
    examples:
      - {status: 403, body: {errors: [{message: JSON Schema mode is not supported with stream mode.}]}}

  # The request is at fault, though the status says that the server is.
  - name: invalid-request-as-5xx
    class: format_error
    status: [500, 502]
    codes: [invalid_request_error, badrequesterror]
    words: [unknown parameter, unsupported parameter, unrecognized request argument, 400 bad request, unknown format]
    examples:
      - {status: 500, body: {error: 400 Bad Request}}

  # llama.cpp answers 500 to whatever it throws while it reads a request.
  - name: unsupported-input-as-5xx
    class: format_error
    status: [500, 501]
    codes: [not_supported_error]
    words: [input is not supported, does not support multimodal, is not supported by llamacpp, is not supported with tools,
            cannot use both json_schema and grammar, cannot use custom grammar, cannot specify grammar with tools,
            cannot have 2 or more assistant messages, json schema conversion failed, failed to parse messages,
            failed to parse tools, failed to load image or audio, requires --jinja, system message must be at the beginning]
    examples:
      - {status: 500, body: {error: {code: 500, type: server_error, message: image input is not supported - hint}}}
      - {status: 500, body: {error: {code: 500, type: server_error, message: Cannot use both json_schema and grammar}}}

  # Inside a stream, the same words are about the model's own output.
  - name: unreadable-past-call
    class: format_error
    status: [500]
    in_stream: false
    words: [failed to parse tool call arguments as json]
    examples:
      - {status: 500, body: {error: {code: 500, message: "Failed to parse tool call arguments as JSON: parse error"}}}

  # The server could not read a tool call in what the model wrote.
  - name: output-not-parsed
    class: broken_tool_call
    words: [failed to parse input at pos, failed to parse tool call arguments as json, error parsing tool call,
            now finding less tool calls, xml syntax error]
    status: [200, 500]
    examples:
      - {body: {error: {code: 500, type: server_error, message: "Failed to parse input at pos 12: <tool_call>"}}}
      - {status: 500, body: {error: "error parsing tool call: raw='{', err=unexpected end of JSON input"}}
      - {body: {error: "XML syntax error on line 3: element <parameter> closed by </function>"}}

  # An error in a stream often has a type and no status.
  - name: invalid-request
    class: bad_request
    status: [200]
    codes: [invalid_request_error, invalid_request, badrequesterror, invalid_parameter_error, invalidparameter, invalid_argument,
            max_output_tokens, audio_input_unavailable, executor_version_incompatible, active_turn_not_steerable,
            memory_precondition_failed_error, memory_path_conflict_error]
    examples:
      - {body: {error: {message: The image could not be read., type: invalid_request_error}}}

  - name: not-found
    class: model_not_found
    status: [200]
    codes: [not_found_error, resource_not_found]
    examples:
      - {body: {type: error, error: {type: not_found_error, message: "model: x"}}}

  # Ordinary faults inside a stream. They come last, since providers put these types on more telling errors too.
  - name: stream-timeout
    class: timeout
    status: [200]
    words: [timed out, timeout, deadline exceeded]
    unless: [connect timeout]  # no model was waited for
    examples:
      - {body: {error: {message: Upstream idle timeout exceeded}}}

  - name: stream-lost-connection
    class: transport
    status: [200]
    codes: [connection_failed, connection_error, api_connection_error, network_error, econnreset]
    words: [disconnected, connection reset, connection closed, closed connection, connection lost, connection error,
            network error, unexpected eof, incomplete chunked read, stream closed before, upstream connect error,
            socket hang up, connect timeout]
    examples:
      - {body: {error: {message: Network connection lost.}}}

  - name: stream-server-error
    class: server_error
    status: [200]
    codes: [server_error, api_error, internal_error, internal_server_error, internalservererror, internalerror, internal,
            internalserverexception, modelstreamerrorexception, serviceunavailableexception, service_unavailable,
            service_unavailable_error, unavailable, provider_unavailable, upstream_error, stream_error, bad_gateway,
            sandbox_error, conflict_error]
    words: [server error, internal error, server had an error, provider returned error,
            error was encountered while running the model, upstream error, service unavailable, temporarily unavailable,
            bad gateway, you can retry your request]
    examples:
      - {body: {type: error, error: {type: api_error, message: Internal server error}}}
      - {body: {error: "an error was encountered while running the model"}}

# Finish reasons that are failures. A content_policy one is delivered as `content_filter`; an unlisted one passes.
finish_reasons:
  error: server_error
  error_finish: server_error
  abort: server_error
  aborted: server_error
  network_error: transport
  network-error: transport
  insufficient_system_resource: overloaded
  malformed_function_call: broken_tool_call
  unexpected_tool_call: broken_tool_call
  malformed_response: server_error
  sensitive: content_policy
  # Gemini gives its own reason, bare or after the kind of filter.
  "function_call_filter: malformed_function_call": broken_tool_call
  safety: content_policy
  "content_filter: safety": content_policy
  recitation: content_policy
  "content_filter: recitation": content_policy
  blocklist: content_policy
  "content_filter: blocklist": content_policy
  prohibited_content: content_policy
  "content_filter: prohibited_content": content_policy
  spii: content_policy
  "content_filter: spii": content_policy
  "content_filter: other": content_policy
