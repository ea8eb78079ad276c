# Which mends answer which refusal. Every rule that matches adds its mends; one that changes nothing costs nothing.
# A refusal needs no rule if it points at the field, or if no provider takes the request. Rules are for the rest: a figure,
# a vendor's own field, a misleading status, or words that spare a search. The examples have the providers' own wordings.
refusals:
  # Whatever class the `errors` rules gave these, the request is not mended.
  - name: policy
    final: true
    codes: [data_residency_mismatch, inference_geo_required, unsupported_country_region_territory, failed_precondition]
    patterns:
      - (?<![\w.'"`-])(?:polic(?:y|ies)|safety|unsafe|moderation|guardrails?|flagged|blocked|filtered|abuse|harmful|jailbreak)\b
      - (?<![\w.'"`-])(?:violat|prohibit|inappropriate|sensitive|censor|complian|terms of|unauthori[sz]ed|entitle|suspend)
      - (?:not|only) (?:be )?authori[sz]ed|access (?:is )?denied|(?:no|not have) (?:access|permission)|your (?:plan|subscription)
      - not (?:available|supported) in your|location is not supported|third.party (?:app|client|harness)
      # Who forbids it, or to whom.
      - (?<![\w.'"`-])(?:admin(?:istrator)?s?|(?:allow|deny|block|white|black).?list(?:ed)?|banned|denied|firewall)\b
      - (?:not (?:allowed|permitted|enabled)|disabled|forbidden|restricted) (?:for|on|in|by) (?:this|your|the) (?:\w+ )?(?:key|team|workspace|organi[sz]ation|project|account|tenant|user)\b(?! (?:role|message|turn))
      # What a scanner found.
      - (?<![\w.'"`-])(?:dlp|pii|prompt.(?:injection|attack|shield)|data loss prevention|personal(?:ly identifiable)? (?:data|information))\b
      - (?:secrets?|credentials?|threats?|toxicity|malware) (?:\w+ )?(?:detected|found)
      - 敏感|违规|违反|不安全|审核|合规|ポリシー|違反|정책|위반|richtlinie|verstö|politique|política|политик
    examples:
      - {body: This credential is only authorized for use with Claude Code and cannot be used for other API requests.}  # Anthropic
      - {body: User location is not supported for the API use.}  # Gemini
      - {body: Violated guardrail policy}  # LiteLLM
      - {body: System prompts are not permitted for this key}
      - {body: "PII detected in messages[3].content"}

  # No other form helps, and each would upload the attachment again.
  - name: unsupported-media
    final: true
    codes: [unsupported_file, invalid_image, invalid_image_format, invalid_image_url, invalid_request_audio]
    patterns: ['multimodal|(?:image|audio|video|vision)\w*(?: input)? (?:is )?not (?:support|enabled)|invalid (?:audio|video) format']
    unless: [string, too large, too big, exceed]
    examples:
      - {body: Image input is not enabled for this model}  # Mistral

  # Calls and results.
  - name: call-without-result
    mends: [pairing]
    otherwise: [stored_call]
    words: [must be followed by tool messages]
    patterns: ['no tool output found for \w+(?: tool)? call (?P<id>[\w-]+)']
    examples:
      - body: No tool output found for function call call_Ab1.  # OpenAI
        dialect: responses
        request: {previous_response_id: resp_1, input: [&hello {role: user, content: Hello}]}
      - {body: "An assistant message with 'tool_calls' must be followed by tool messages responding to each 'tool_call_id'."}

  - name: call-not-stored
    mends: [unstored_call]
    patterns: ['no tool call found for .{1,40} with call_id (?P<id>[\w-]+)']
    given: {like: 'c[0-9a-f]{8}'}  # the ids of calls that the proxy lifts from text
    examples:
      - body: No tool call found for function call output with call_id c0123abcd.  # OpenAI
        dialect: responses
        request: {previous_response_id: resp_1, input: [{type: function_call_output, call_id: c0123abcd, output: a.py}]}

  # Ids.
  - name: nine-character-ids
    mends: [short_ids]
    words: [with a length of 9, alphanumeric strings with length 9]
    examples:
      - {body: "Tool call id was call_1 but must be a-z, A-Z, 0-9, with a length of 9."}  # Mistral
      - body: "Jinja Exception: Tool call IDs should be alphanumeric strings with length 9!"  # its templates
        status: 500
        request: &paired
          messages:
            - *hello
            - &called {role: assistant, tool_calls: [{id: "functions.ls:0", type: function, function: {name: ls, arguments: "{}"}}]}
            - &result {role: tool, tool_call_id: "functions.ls:0", content: a.py}

  - name: call-id-form
    mends: [call_ids]
    patterns:
      - (?:tool_calls\[\d+\]\.id|call_id)'. string too long\. expected a string with maximum length (?P<most>\d+)
      - tool_use(?:\.|_)id. string should (?:match pattern|have at most (?P<most>\d+) characters)
      - tool_use(?:\.|_)id. string should match pattern \S{1,30}\{1,(?P<most>\d+)\}
    examples:
      - {body: "Invalid 'messages[1].tool_calls[0].id': string too long. Expected a string with maximum length 40, but got a string with length 46 instead."}  # OpenAI, Azure
      - body: "messages.1.content.0.tool_use.id: String should match pattern '^[a-zA-Z0-9_-]+$'"  # Anthropic
        dialect: messages
        request: {messages: [*hello, &used {role: assistant, content: [{type: tool_use, id: "t.1", name: ls, input: {}}]}]}

  - name: item-id
    mends: [item_ids]
    words: [items are not persisted, "without its required 'reasoning' item", duplicate item found with id,
            does not belong to this connection]
    patterns: ['item with id \S+ not found']
    examples:
      - body: "Item with id 'rs_1' not found. Items are not persisted when `store` is set to false."  # OpenAI, Azure
        status: 404
        dialect: responses
        request: {store: false, input: [*hello, &thought {type: reasoning, id: rs_1, summary: []}, &said {role: assistant, id: msg_1, content: Hi}, *hello]}
      - body: "Item 'msg_1' of type 'message' was provided without its required 'reasoning' item: 'rs_1'."
        dialect: responses
        request: &stored {input: [*hello, *said, *hello]}
      - {body: input item ID does not belong to this connection, status: 401, dialect: responses, request: *stored}  # GitHub Copilot

  # Turns.
  - name: blank-text
    mends: [blank_text]
    words: [content blocks must be non-empty, must contain non-whitespace text, text content is empty, must have a text parameter,
            content cannot be empty, at least one content element, contents.parts must not be empty]
    examples:
      - body: "messages: text content blocks must be non-empty"  # Anthropic
        dialect: messages
        request: {messages: [{role: user, content: [{type: text, text: ""}, {type: text, text: Hello}]}]}

  # Mistral checks these together, and a result that is added needs an assistant's turn after it.
  - name: message-order
    mends: [pairing, late_system, after_tool]
    words: [not the same number of function calls]
    patterns: ['unexpected role .\w+. after role']
    examples:
      - {body: "Unexpected role 'user' after role 'tool'", request: {messages: [*hello, *called, *result, *hello]}}  # Mistral
      - {body: Not the same number of function calls and responses, request: {messages: [*hello, *called, *hello]}}

  - name: roles-alternate
    mends: [late_system, alternate]
    otherwise: [developer_role, no_system]
    words: [must alternate, should alternate, does not support successive, first message must use the,
            function call turn comes immediately after, 2 or more assistant messages at the end]
    examples:
      - body: "Jinja Exception: Conversation roles must alternate user/assistant/user/assistant/..."  # llama.cpp, vLLM, SGLang
        status: 500
        request: &twice {messages: [*hello, *hello]}
      - {body: "deepseek-reasoner does not support successive user or assistant messages (messages[0] and messages[1] in your input).", request: *twice}
      - body: Please ensure that function call turn comes immediately after a user turn or after a function response turn.  # Gemini
        request: {messages: [*called, *result]}

  - name: developer-role
    mends: [developer_role]
    words: ["input tag 'developer'", unexpected message role,
            developer is not one of, "invalid value: 'developer'", "unknown role: developer", "invalid role: developer",
            "role 'developer' is not allowed"]
    examples:
      - {body: Unexpected message role., request: {messages: [{role: developer, content: Be brief.}, *hello]}}  # Qwen's template

  - name: late-system
    mends: [late_system]
    words: [system message must be at the beginning, "invalid message role: system"]
    examples:
      - {body: system message must be at the beginning, status: 500, request: {messages: [*hello, &system {role: system, content: Be brief.}]}}  # Ollama, templates
      - {body: "invalid params, chat content has invalid message role: system (2013)", request: {messages: [*hello, *system]}}  # MiniMax

  - name: no-system
    mends: [no_system]
    words: ["does not support 'system'", system role not supported, developer instruction is not enabled, 'unexpected role "system"',
            only user and assistant roles are supported, system messages are not allowed]
    examples:
      - {body: "Unsupported value: 'messages[0].role' does not support 'system' with this model.", request: {messages: [*system, *hello]}}  # OpenAI

  - name: content-not-a-string
    mends: [text_parts]
    words: [content must be a string, "invalid type: sequence, expected a string", messages.content of type string,
            can only concatenate str]
    examples:
      - {body: "messages[0].content must be a string", request: {messages: [{role: user, content: [{type: text, text: Hello}]}]}}  # Groq

  # llama.cpp answers 500 to a request that it cannot read.
  - name: lone-surrogate
    mends: [surrogates]
    words: [surrogate]
    examples:
      - {body: "[json.exception.parse_error.101] invalid string: surrogate U+D800..U+DBFF must be followed by U+DC00..U+DFFF", status: 500}

  - name: empty-message
    mends: [empty_messages]
    words: [must contain either 'content']
    examples:
      - body: "Assistant message must contain either 'content' or 'tool_calls'!"
        status: 500
        request: {messages: [*hello, {role: assistant}, *hello]}

  - name: image-size
    mends: [image_size]
    codes: [image_too_large, image_file_too_large]
    patterns:
      - image dimensions exceed max allowed size.{0,40}?(?P<pixels>\d+) pixels
      - 'image exceeds \d+ ?mb maximum. \d+ bytes > (?P<bytes>\d+) bytes'
      - image (?:file |size |resolution )?(?:is )?too (?:large|big)
    examples:
      - {body: "messages.0.content.1.image.source.base64.data: At least one of the image dimensions exceed max allowed size: 8000 pixels"}  # Anthropic
      - {body: "messages.0.content.1.image.source.base64: image exceeds 5 MB maximum: 7372844 bytes > 5242880 bytes"}
      - {body: "Image too large - images can contain at most 33177600 pixels, but image contained 48000000"}  # Groq

  # Reasoning. The `errors` rules that have a `history` key deal with `reasoning_content`.
  - name: foreign-signature
    mends: [signatures, thinking_off]
    codes: [invalid_encrypted_content]
    words: [invalid `signature` in, invalid signature in thinking, invalid `data` in `redacted_thinking`, thinking.signature,
            "`redacted_thinking` blocks in the latest assistant message", corrupted thought signature, thought signature is not valid,
            could not decrypt]
    patterns: ['encrypted content .{0,200}could not be verified']
    unless: [bound to a different conversation]
    examples:
      - body: "messages.1.content.0: Invalid `signature` in `thinking` block"  # Anthropic, also through OpenRouter
        dialect: messages
        request: {messages: [*hello, &signed {role: assistant, content: [{type: thinking, thinking: Hm, signature: c2ln}, {type: text, text: Hi}]}, *hello]}
      - body: The encrypted content gAAA...wXBV could not be verified.  # OpenAI, Azure
        dialect: responses
        request: {input: [*hello, {type: reasoning, encrypted_content: gAAA, summary: []}, *said, *hello]}

  # The history changed before that block. Earlier blocks are still valid.
  - name: voided-signature
    mends: [signatures, thinking_off]
    patterns: ['(?:messages\.(?P<from>\d+)\..{0,120})?bound to a different conversation']
    examples:
      - body: "messages.1.content.0: Invalid `signature` in `thinking` block. The block is bound to a different conversation"  # Anthropic
        dialect: messages
        request: {messages: [*hello, *signed, *hello]}

  - name: lone-reasoning
    mends: [lone_reasoning]
    words: [without its required following item]
    examples:
      - body: "Item 'rs_1' of type 'reasoning' was provided without its required following item."  # OpenAI
        dialect: responses
        request: {input: [*hello, *thought, *hello]}

  - name: thought-signature
    mends: [thought_signatures]
    otherwise: [signature_blocks]
    unless: [openrouter reasoning details]
    words: [missing a thought_signature, missing a `thought_signature`]
    examples:
      - {body: Function call is missing a thought_signature in functionCall parts., request: *paired}  # Gemini

  - name: router-signature
    mends: [signature_blocks]
    words: [openrouter reasoning details]
    examples:
      - {body: Gemini models require OpenRouter reasoning details to be preserved in each request., request: *paired}

  - name: thinking-required
    mends: [thinking_blocks]
    words: ["thinking` in the thinking mode must be passed back"]
    examples:
      - body: "The `content[].thinking` in the thinking mode must be passed back to the API."  # DeepSeek
        dialect: messages
        request: {messages: [*hello, *used]}

  - name: calls-without-thinking
    mends: [thinking_off]
    words: [expected `thinking` or `redacted_thinking`]
    examples:
      - body: "messages.1.content.0.type: Expected `thinking` or `redacted_thinking`, but found `tool_use`."  # Anthropic
        dialect: messages
        request:
          thinking: &thinking {type: enabled, budget_tokens: 4096}
          messages: [*hello, *used, {role: user, content: [{type: tool_result, tool_use_id: "t.1", content: a.py}]}]

  # Parameters.
  - name: limit-over-model
    mends: [token_limit]
    patterns:
      - supports at most (?P<most>\d+) completion tokens
      - max_tokens. \d+ > (?P<most>\d+), which is the maximum
      - maxoutputtokens value of \d+ but the supported range is from 1 \(inclusive\) to (?P<below>\d+)
      - range of max_tokens (?:is|should be) \[1, (?P<most>\d+)\]
      - max_(?:completion_|output_)?tokens. must be less than or equal to .?(?P<most>\d+)
      - max_(?:completion_|output_)?tokens.. integer above maximum value\. expected a value <= (?P<most>\d+)
    examples:
      - body: "max_tokens is too large: 32000. This model supports at most 16384 completion tokens, whereas you provided 32000."  # OpenAI, Azure, SGLang
        request: &long {max_tokens: 32000}
      - {body: "max_tokens: 32000 > 8192, which is the maximum allowed number of output tokens for m", request: *long}  # Anthropic
      - {body: "Invalid max_tokens value, the valid range of max_tokens is [1, 8192]", request: *long}  # DeepSeek
      - {body: "`max_tokens` must be less than or equal to `8192`", request: *long}  # Groq
      - {body: "It has a maxOutputTokens value of 32000 but the supported range is from 1 (inclusive) to 8193 (exclusive).", request: *long}  # Gemini

  - name: limit-over-window
    mends: [no_limit]
    patterns:
      - cannot be greater than max_model_len=(?:max_total_tokens=)?(?P<window>\d+)
      - 'context length is (?P<window>\d+) tokens.{0,200}upper bound for 0 input tokens'
    examples:
      - {body: "max_tokens=32000 cannot be greater than max_model_len=max_total_tokens=4096.", request: *long}  # vLLM
      - body: "This model's maximum context length is 32000 tokens. However, you requested 32000 output tokens and your prompt contains 9 characters (more than 0 characters, which is the upper bound for 0 input tokens)."
        request: *long

  - name: limit-over-room
    mends: [token_room]
    patterns:
      - context length is (?P<window>\d+) tokens and your request has (?P<prompt>\d+) input tokens
      - 'context length (?:is|of) (?P<window>\d+) tokens(?: on this server)?. (?:however,? )?you requested (?:about |a total of )?(?P<total>\d+) tokens.{0,120}(?:completion|in the output)'
      # Not when it says "at least": that figure is only the window less the limit.
      - context length is (?P<window>\d+) tokens. however, you requested \d+ output tokens and your prompt contains (?P<prompt>\d+) input
      - exceed context limit. (?P<prompt>\d+) \+ \d+ > (?P<window>\d+)
    examples:
      - body: "'max_tokens' is too large: 32000. This model's maximum context length is 32768 tokens and your request has 17459 input tokens."  # vLLM
        request: *long
      - body: "This model's maximum context length is 131072 tokens. However, you requested 154942 tokens (122942 in the messages, 32000 in the completion)."  # DeepSeek, OpenAI
        request: *long
      - body: "This endpoint's maximum context length is 32768 tokens. However, you requested about 33000 tokens (1000 of text input, 32000 in the output)."  # OpenRouter
        request: *long
      - body: "Requested token count exceeds the model's maximum context length of 32768 tokens. You requested a total of 33000 tokens: 1000 tokens from the input messages and 32000 tokens for the completion."  # SGLang
        request: *long
      - body: "This model's maximum context length is 32768 tokens. However, you requested 32000 output tokens and your prompt contains 20000 input tokens."  # vLLM
        request: *long
      - {body: "input length and `max_tokens` exceed context limit: 188000 + 32000 > 200000", request: *long}  # Anthropic

  # Only fields that tune an answer are dropped, whatever a pattern finds.
  - name: unsupported-field
    mends: [field]
    codes: [unsupported_parameter]
    patterns:
      - (?:unsupported|unknown) parameter. .?(?P<field>\w[\w.\[\]]*)
      - .(?P<field>[\w.]{1,40}). cannot both be specified
    examples:
      - {body: "Unsupported parameter: 'max_tokens' is not supported with this model.", request: *long}  # OpenAI
      - body: "`temperature` and `top_p` cannot both be specified for this model. Please use only one."  # Anthropic
        request: &tuned {temperature: 0.2, top_p: 0.9, presence_penalty: 0.5, reasoning_effort: low}

  - name: no-thinking
    mends: [field]
    given: {fields: thinking reasoning reasoning_effort}
    words: [does not support thinking, adaptive thinking is not supported, "must be one of `none` or `default`",
            '"thinking.type.disabled" is not supported']
    unless: [between_tools]
    examples:
      - {body: '"llama3.2" does not support thinking', request: *tuned}  # Ollama

  - name: only-adaptive-thinking
    mends: [adaptive_thinking]
    words: ['"thinking.type.enabled" is not supported']
    examples:
      - {body: '"thinking.type.enabled" is not supported for this model. Use "thinking.type.adaptive".', dialect: messages, request: {thinking: *thinking}}  # Anthropic

  - name: thinking-type
    mends: [thinking_switch]
    given: {switch: thinking.type, value: disabled}
    words: ['"thinking.type.between_tools" is not supported', thinking mode does not support this tool_choice,
            may not be enabled when tool_choice forces, is incompatible with thinking enabled]
    patterns: ['send .thinking.. \{.type.. .(?P<value>\w+).\} instead']
    examples:
      - body: 'To turn thinking off on this model, send "thinking": {"type": "between_tools"} instead of {"type": "disabled"}.'  # Anthropic
        dialect: messages
        request: {thinking: {type: disabled}}
      - {body: '"thinking.type.between_tools" is not supported for this model.', dialect: messages, request: {thinking: {type: between_tools}}}
      - {body: Thinking mode does not support this tool_choice, request: {tool_choice: required}}  # DeepSeek

  - name: forced-call-while-thinking
    mends: [thinking_switch]
    given: {switch: enable_thinking, value: "false"}
    words: [being set to required or object in thinking mode]
    examples:
      - {body: The tool_choice parameter does not support being set to required or object in thinking mode, request: {tool_choice: required}}  # Alibaba

  - name: effort-with-tools
    mends: [field]
    given: {field: reasoning_effort}
    otherwise: [no_effort]  # some models think unless they are told not to
    words: [function tools with reasoning_effort are not supported]
    examples:
      - {body: Function tools with reasoning_effort are not supported for this model in /v1/chat/completions., request: *tuned}  # OpenAI, Azure
      - {body: Function tools with reasoning_effort are not supported for this model in /v1/chat/completions., request: {}}

  - name: no-penalties
    mends: [field]
    given: {fields: presence_penalty frequency_penalty}
    words: [penalty is not enabled]
    examples:
      - {body: Penalty is not enabled for this model, request: *tuned}  # Gemini

  - name: unknown-beta
    mends: [beta]
    patterns: ['unexpected value\(s\) (?P<betas>.{1,1000}) for the .anthropic-beta']
    examples:
      - {body: "Unexpected value(s) `effort-2025-11-24` for the `anthropic-beta` header."}  # Anthropic

  # Tool schemas.
  - name: schema-shape
    mends: [schema_shape]
    codes: [invalid_function_parameters]
    words: [invalid schema for function, input_schema does not support, input_schema.type, "input_schema: json schema is invalid"]
    # Those of a strict tool promise the client something, and are its own to change.
    unless: ["'additionalproperties' is required", "'required' is required to be supplied"]
    examples:
      - body: "tools.0.custom.input_schema: input_schema does not support oneOf, allOf, or anyOf at the top level"  # Anthropic
        dialect: messages
        request: {tools: [{name: ls, input_schema: {anyOf: [{properties: {path: {type: string}}}]}}]}
      - body: "Invalid schema for function 'ls': schema must be a JSON Schema of 'type: \"object\"', got 'type: null'."  # OpenAI, Azure, DeepSeek
        request: {tools: [{type: function, function: {name: ls, parameters: {}}}]}

  - name: schema-keywords
    mends: [schema_subset]
    words: [moonshot flavored json schema, function_declarations, functiondeclaration, tools.function.parameters, unrecognized schema]
    examples:
      - body: "Invalid JSON payload received. Unknown name \"const\" at 'tools[0].function_declarations[0].parameters.properties[0].value': Cannot find field."  # Gemini
        request: &fancy
          tools: [{type: function, function: {name: ls, parameters: {type: object, properties: {a: {const: x}, b: {type: [string, "null"], pattern: '\S'}}}}}]
      - {body: "tools.function.parameters is not a valid moonshot flavored json schema, details: <At path 'properties.b'>", request: *fancy}  # Moonshot
      - {body: "json: cannot unmarshal array into Go struct field .tools.function.parameters.properties.type of type string", request: *fancy}  # Ollama

  - name: schema-pattern
    mends: [schema_patterns]
    otherwise: [schema_subset]
    words: [json schema conversion failed, failed to parse grammar, error parsing grammar]
    examples:
      - {body: "JSON schema conversion failed:\nPattern must start with '^' and end with '$'", request: *fancy}  # llama.cpp
      - {body: "Failed to initialize samplers: failed to parse grammar", request: *fancy}
