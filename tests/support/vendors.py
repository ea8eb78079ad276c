"""Strict providers. Each refuses the first fault that it finds in the raw JSON, in the real one's words.

They share no code with the proxy. Their rules come from public bug reports and recorded errors, so a real provider
may be stricter, or have become more lenient.
"""

import json
import re
from dataclasses import dataclass
from itertools import pairwise

FOREIGN, SKIP = "made-elsewhere", "skip_thought_signature_validator"


def openai_error(message, param=None, code=None, status=400):
    return status, {"error": {"message": message, "type": "invalid_request_error", "param": param, "code": code}}


def blocks(message):
    content = message.get("content")
    return [{"type": "text", "text": content}] if isinstance(content, str) else content or []


def calls(message):
    return message.get("tool_calls") or []


def is_empty(message):
    return not calls(message) and not any(b.get("text", "x").strip() for b in blocks(message))


def is_object(arguments):
    try:
        return isinstance(json.loads(arguments), dict)
    except (ValueError, TypeError):
        return False


def has_surrogate(request):
    return re.search("[\ud800-\udfff]", json.dumps(request, ensure_ascii=False))


def limit(request):
    return request.get("max_completion_tokens") or request.get("max_tokens") or 0


def schemas(request):
    for tool in request.get("tools", []):
        inner = tool.get("function", tool)
        yield inner["name"], inner.get("parameters", inner.get("input_schema", {}))


def nodes(schema):
    yield schema
    inner = [*schema.get("properties", {}).values(), *schema.get("$defs", {}).values()]
    inner += [*schema.get("anyOf", []), *schema.get("oneOf", []), *schema.get("allOf", [])]
    for child in [*inner, *([schema["items"]] if "items" in schema else [])]:
        yield from nodes(child)


def all_nodes(request):
    return [node for _, schema in schemas(request) for node in nodes(schema)]


def unpaired(messages):
    """`missing`, `stray` or None."""
    waiting = []
    for message in messages:
        if message["role"] == "tool":
            if message.get("tool_call_id") not in waiting:
                return "stray"
            waiting.remove(message["tool_call_id"])
        elif waiting:
            return "missing"
        else:
            waiting = [call["id"] for call in calls(message)]
    return "missing" if waiting else None


def openai_pairing(messages):
    if fault := unpaired(messages):
        yield openai_error(
            "An assistant message with 'tool_calls' must be followed by tool messages responding to each "
            "'tool_call_id'."
            if fault == "missing"
            else "Invalid parameter: messages with role 'tool' must be a response to a preceeding message with "
            "'tool_calls'."
        )


def openai_schemas(request):
    for name, schema in schemas(request):
        if schema.get("type") != "object" or schema.keys() & {"oneOf", "anyOf", "allOf", "enum", "not"}:
            said = "schema must have type 'object' and not have 'oneOf'/'anyOf'/'allOf'/'enum'/'not' at the top level."
        elif "properties" not in schema:
            said = "In context=(), object schema missing properties."
        elif any(node.get("type") == "array" and "items" not in node for node in nodes(schema)):
            said = "In context=(), array schema missing items."
        else:
            continue
        yield openai_error(f"Invalid schema for function '{name}': {said}", code="invalid_function_parameters")


def openai_history(request):
    if has_surrogate(request):
        yield openai_error("We could not parse the JSON body of your request.")
    for at, message in enumerate(request["messages"]):
        where = f"messages[{at}].tool_calls"
        if message.get("tool_calls") == []:
            yield openai_error(f"Invalid '{where}': empty array.", where, "empty_array")
        if message.get("content") is None and not calls(message):
            yield openai_error("Invalid value for 'content': expected a string, got null.", f"messages.[{at}].content")
        for call in calls(message):
            if len(call["id"]) > 40:
                said = f"Expected a string with maximum length 40, but got a string with length {len(call['id'])}"
                yield openai_error(f"Invalid '{where}[0].id': string too long. {said}", f"{where}[0].id")
            if not re.fullmatch(r"[\w-]+", call["function"]["name"]):
                name = f"{where}[0].function.name"
                yield openai_error(f"Invalid '{name}': string does not match pattern.", name, "invalid_value")
    yield from openai_pairing(request["messages"])
    yield from openai_schemas(request)


def openai(request):
    """With a reasoning model."""
    if "max_tokens" in request:
        said = "'max_tokens' is not supported with this model. Use 'max_completion_tokens' instead."
        yield openai_error(f"Unsupported parameter: {said}", "max_tokens", "unsupported_parameter")
    if request.get("temperature", 1) != 1:
        said = f"does not support {request['temperature']} with this model. Only the default (1) value is supported."
        yield openai_error(f"Unsupported value: 'temperature' {said}", "temperature", "unsupported_value")
    for key in request.keys() & {"top_p", "presence_penalty", "stop", "logprobs"}:
        said = f"Unsupported parameter: '{key}' is not supported with this model."
        yield openai_error(said, key, "unsupported_parameter")
    if (effort := request.get("reasoning_effort", "low")) not in ("none", "low", "medium", "high"):
        said = (
            f"does not support '{effort}' with this model. Supported values are: 'none', 'low', 'medium', and 'high'."
        )
        yield openai_error(f"Unsupported value: 'reasoning_effort' {said}", "reasoning_effort", "unsupported_value")
    yield from openai_history(request)


def azure(request):
    """With an older model."""
    if unknown := sorted(request.keys() & {"reasoning_effort", "prompt_cache_key", "top_k"}):
        yield openai_error(f"Unrecognized request argument{'s' * (len(unknown) > 1)} supplied: {', '.join(unknown)}")
    if limit(request) > 16384:
        said = f"This model supports at most 16384 completion tokens, whereas you provided {limit(request)}."
        yield openai_error(f"max_tokens is too large: {limit(request)}. {said}", "max_tokens", "invalid_value")
    yield from openai_history(request)


def gemini(request):
    def error(message):
        return 400, [{"error": {"code": 400, "message": message, "status": "INVALID_ARGUMENT"}}]

    known = {"type", "description", "properties", "required", "items", "anyOf", "enum", "nullable", "format", "title"}
    known |= {"minimum", "maximum", "minItems", "maxItems", "minLength", "maxLength", "pattern", "default"}
    unknown = [f'"{key}"' for key in ("frequency_penalty", "prompt_cache_key", "store") if key in request]
    for node in all_nodes(request):
        odd = [*(node.keys() - known), *(["type"] if isinstance(node.get("type"), list) else [])]
        unknown += [f"\"{key}\" at 'tools[0].function_declarations[0].parameters'" for key in odd]
    if unknown:
        yield error("\n".join(f"Invalid JSON payload received. Unknown name {x}: Cannot find field." for x in unknown))
    if any(node.get("properties") == {} for node in all_nodes(request)):
        yield error("* tools[0].function_declarations[0].parameters.properties: should be non-empty for OBJECT type")
    if any(node.get("type") == "array" and "items" not in node for node in all_nodes(request)):
        yield error("* GenerateContentRequest.tools[0].function_declarations[0].parameters.items: missing field.")
    messages = [message for message in request["messages"] if message["role"] not in ("system", "developer")]
    if any(is_empty(message) for message in messages if message["role"] != "tool"):
        yield error("* GenerateContentRequest.contents[1].parts: contents.parts must not be empty.")
    if fault := unpaired(messages):
        yield error(
            "Please ensure that function response turn comes immediately after a function call turn."
            if fault == "stray"
            else "Please ensure that the number of function response parts is equal to the number of function call "
            "parts."
        )
    for before, message in pairwise([{"role": "assistant"}, *messages]):
        if calls(message) and before["role"] == "assistant":
            yield error("Please ensure that function call turn comes immediately after a user turn.")
    last_user = max(at for at, message in enumerate(messages) if message["role"] == "user")
    for message in filter(calls, messages[last_user:]):
        signature = calls(message)[0].get("extra_content", {}).get("google", {}).get("thought_signature")
        if not signature:
            yield error("Function call is missing a thought_signature in functionCall parts.")
        elif signature == FOREIGN:
            yield error("Corrupted thought signature.")


def deepseek(request):
    """With thinking on."""
    for at, message in enumerate(request["messages"]):
        if message["role"] == "developer":
            said = f"messages[{at}].role: unknown variant `developer`, expected one of `system`, `user`, `assistant`"
            yield openai_error(f"Failed to deserialize the JSON body into the target type: {said}", status=422)
    if limit(request) > 8192:
        yield openai_error("Invalid max_tokens value, the valid range of max_tokens is [1, 8192]")
    yield from openai_pairing(request["messages"])
    yield from openai_schemas(request)
    if any(calls(message) and "reasoning_content" not in message for message in request["messages"]):
        yield openai_error("The `reasoning_content` in the thinking mode must be passed back to the API.")


def mistral(request):
    def error(message, status=400):
        return status, {"object": "error", "message": message, "type": "invalid_request_error", "param": None}

    def extra(*loc):
        return {"type": "extra_forbidden", "loc": ["body", *loc], "msg": "Extra inputs are not permitted"}

    messages = request["messages"]
    details = [extra(key) for key in ("max_completion_tokens", "user", "seed", "store") if key in request]
    for at, message in enumerate(messages):
        allowed = {"role", "content", "tool_calls", "tool_call_id", "name", "prefix"}
        details += [extra("messages", at, message["role"], key) for key in message if key not in allowed]
        if message["role"] == "developer":
            said = "Input tag 'developer' found using 'role' does not match any of the expected tags"
            details.append({"type": "union_tag_invalid", "loc": ["body", "messages", at], "msg": said})
    if details:
        yield error({"detail": details}, 422)
    for message in messages:
        if message["role"] == "assistant" and is_empty(message):
            yield error("Assistant message must have either content or tool_calls, but not none.")
        for call in calls(message):
            if not re.fullmatch("[a-zA-Z0-9]{9}", call["id"]):
                yield error(f"Tool call id was {call['id']} but must be a-z, A-Z, 0-9, with a length of 9.")
    follows = {"system": "system user assistant", "user": "system user assistant", "assistant": "user assistant tool"}
    for before, message in pairwise(messages):
        if message["role"] not in follows.get(before["role"], "assistant tool"):
            yield error(f"Unexpected role '{message['role']}' after role '{before['role']}'")
    if unpaired(messages):
        yield error("Not the same number of function calls and responses")


def moonshot(request):
    if request.get("temperature", 1) != 1:
        yield openai_error("invalid temperature: only 1 is allowed for this model")
    for node in all_nodes(request):
        if {"anyOf", "type"} <= node.keys() or not node.get("$ref", "#/$defs/").startswith("#/$defs/"):
            yield openai_error("tools.function.parameters is not a valid moonshot flavored json schema, details: <>")
    for at, message in enumerate(request["messages"]):
        if message["role"] != "tool" and is_empty(message):
            yield openai_error(f"the message at position {at} with role '{message['role']}' must not be empty")
        if calls(message) and not message.get("reasoning_content"):
            said = f"reasoning_content is missing in assistant tool call message at index {at}"
            yield openai_error(f"thinking is enabled but {said}")
    yield from openai_pairing(request["messages"])


def groq(request):
    for key in sorted(request.keys() & {"prompt_cache_key", "top_k"}):
        yield openai_error(f"property '{key}' is unsupported, did you mean 'top_p'?")
    if limit(request) > 8192:
        yield openai_error("`max_tokens` must be less than or equal to `8192`", "max_tokens")
    for at, message in enumerate(request["messages"]):
        for key in sorted(message.keys() - {"role", "content", "tool_calls", "tool_call_id", "name", "reasoning"}):
            said = f"the following must be satisfied[('messages.{at}' : property '{key}' is unsupported)]"
            yield openai_error(f"'messages.{at}' : for 'role:{message['role']}' {said}")
        if isinstance(message.get("content"), list):
            yield openai_error(f"messages[{at}].content must be a string", f"messages[{at}].content")


def xai(request):
    def error(message):
        return 400, {"code": "Client specified an invalid argument", "error": message}

    if "presence_penalty" in request:
        yield error("Argument not supported on this model: presencePenalty")
    if "reasoning_effort" in request:
        yield error("Model grok-4 does not support parameter reasoningEffort.")
    if any(map(is_empty, request["messages"])):
        yield error("Each message must have at least one content element.")


def openrouter(request):
    """In front of Mistral, whose errors it quotes."""
    if (total := limit(request) + 900) > 32768:
        said = f"you requested about {total} tokens (900 of text input, {limit(request)} in the output)."
        yield 400, {"error": {"message": f"This endpoint's maximum context length is 32768 tokens. However, {said}"}}
    history = [
        {k: v for k, v in m.items() if k in ("role", "content", "tool_calls", "tool_call_id")}
        for m in request["messages"]
    ]
    for status, body in mistral({"messages": history}):
        metadata = {"raw": json.dumps(body), "provider_name": "Mistral"}
        yield status, {"error": {"message": "Provider returned error", "code": status, "metadata": metadata}}


def template_faults(messages):
    """As Mistral's open templates check them: calls and results do not count as turns."""
    turns = [m for m in messages[messages[0]["role"] == "system" :] if m["role"] != "tool" and not calls(m)]
    if any(message["role"] != ("user", "assistant")[at % 2] for at, message in enumerate(turns)):
        yield "After the optional system message, conversation roles must alternate user/assistant/user/assistant/..."
    ids = [call["id"] for m in messages for call in calls(m)] + [
        m["tool_call_id"] for m in messages if m["role"] == "tool"
    ]
    if any(len(id) != 9 for id in ids):
        yield "Tool call IDs should be alphanumeric strings with length 9!"


def broken_arguments(request):
    return any(not is_object(call["function"]["arguments"]) for m in request["messages"] for call in calls(m))


def late_system(request):
    return any(message["role"] == "system" for message in request["messages"][1:])


def python_error(message):
    return 400, {"object": "error", "message": message, "type": "BadRequestError", "param": None, "code": 400}


def vllm(request):
    if broken_arguments(request):
        yield python_error("Expecting property name enclosed in double quotes: line 1 column 2 (char 1)")
    yield from map(python_error, template_faults(request["messages"]))
    if limit(request) > 32768 - 900:
        said = "This model's maximum context length is 32768 tokens and your request has 900 input tokens"
        yield python_error(f"'max_tokens' or 'max_completion_tokens' is too large: {limit(request)}. {said}.")


def sglang(request):
    if limit(request) > 32768:
        said = "This model supports at most 32768 completion tokens."
        yield python_error(f"max_completion_tokens is too large: {limit(request)}.{said}")
    if late_system(request):
        yield python_error("System message must be at the beginning.")
    if (total := limit(request) + 900) > 32768:
        yield python_error(
            "Requested token count exceeds the model's maximum context length of 32768 tokens. You requested a total "
            f"of {total} tokens: 900 tokens from the input messages and {limit(request)} tokens for the completion."
        )


def llamacpp(request):
    def error(message, status=500):
        return status, {"error": {"code": status, "message": message, "type": "server_error"}}

    for message in request["messages"]:
        if message["role"] == "assistant" and not message.keys() & {"content", "tool_calls"}:
            yield error("Assistant message must contain either 'content' or 'tool_calls'!", 400)
    if broken_arguments(request):
        yield error("Failed to parse tool call arguments as JSON: [json.exception.parse_error.101] parse error")
    yield from (error(f"Jinja Exception: {fault}") for fault in template_faults(request["messages"]))
    if any(not re.fullmatch(r"\^.*\$", node.get("pattern", "^$")) for node in all_nodes(request)):
        yield error("JSON schema conversion failed:\nPattern must start with '^' and end with '$'", 400)


def ollama(request):
    if any(isinstance(node.get("type"), list) for node in all_nodes(request)):
        said = "Go struct field .tools.function.parameters.properties.type of type string"
        yield openai_error(f"json: cannot unmarshal array into {said}")
    if any(message.get("content") is None and not calls(message) for message in request["messages"]):
        yield openai_error("invalid message content type: <nil>")
    if broken_arguments(request):
        yield openai_error("invalid tool call arguments")
    if request.get("reasoning_effort", "none") != "none":
        yield openai_error('"llama3.2" does not support thinking')
    if late_system(request):
        yield 500, {"error": {"message": "system message must be at the beginning", "type": "api_error"}}


def anthropic(request, signer="anthropic"):
    def error(message):
        return 400, {"type": "error", "error": {"type": "invalid_request_error", "message": message}}

    if has_surrogate(request):
        yield error("The request body is not valid JSON: no low surrogate in string: line 1 column 120 (char 119)")
    if {"temperature", "top_p"} <= request.keys():
        yield error("`temperature` and `top_p` cannot both be specified for this model. Please use only one.")
    if limit(request) > 32000:
        yield error(f"max_tokens: {limit(request)} > 32000, which is the maximum allowed number of output tokens")
    thinking = request.get("thinking", {})
    if thinking.get("budget_tokens", 0) >= limit(request):
        yield error("`max_tokens` must be greater than `thinking.budget_tokens`.")
    if (effort := request.get("output_config", {}).get("effort")) == "xhigh":
        yield error(f"This model does not support effort level '{effort}'. Supported levels: high, low, max, medium.")
    for _, schema in schemas(request):
        if schema.keys() & {"oneOf", "anyOf", "allOf"}:
            yield error(
                "tools.0.custom.input_schema: input_schema does not support oneOf, allOf, or anyOf at the top level"
            )
        if schema.get("type") != "object":
            yield error("tools.0.custom.input_schema.type: Field required")
    turns, ids = [], []
    for at, message in enumerate(request["messages"]):
        if message["role"] == "system":
            yield error('messages: Unexpected role "system". The Messages API accepts a top-level `system` parameter')
        if not message["content"]:
            yield error(f"messages.{at}: all messages must have non-empty content except for the optional final")
        if not turns or turns[-1][0] != message["role"]:
            turns.append((message["role"], []))
        turns[-1][1].extend(blocks(message))
        for block in blocks(message):
            if block["type"] == "text" and not block["text"].strip():
                yield error("messages: text content blocks must contain non-whitespace text")
            if block["type"] == "thinking" and not block["signature"].startswith(signer):
                yield error(f"messages.{at}.content.0: Invalid `signature` in `thinking` block")
            if block["type"] == "tool_use":
                if not re.fullmatch(r"[a-zA-Z0-9_-]+", block["id"]):
                    yield error(f"messages.{at}.content.0.tool_use.id: String should match pattern '^[a-zA-Z0-9_-]+$'")
                if len(block["id"]) > 64:
                    yield error(f"messages.{at}.content.0.tool_use.id: String should have at most 64 characters")
                if not isinstance(block["input"], dict):
                    yield error(f"messages.{at}.content.0.tool_use.input: Input should be a valid dictionary")
                if not re.fullmatch(r"[\w-]+", block["name"]):
                    yield error(f"messages.{at}.content.0.tool_use.name: String should match pattern")
                if block["id"] in ids:
                    yield error(f"messages.{at}.content.0: `tool_use` ids must be unique")
                ids.append(block["id"])
    for (_, before), (_, content) in pairwise([("", []), *turns, ("", [])]):
        made = [block["id"] for block in before if block["type"] == "tool_use"]
        answered = [block["tool_use_id"] for block in content if block["type"] == "tool_result"]
        if set(answered) - set(made):
            yield error("messages.2.content.0: unexpected `tool_use_id` found in `tool_result` blocks")
        if len(set(answered)) < len(answered):
            yield error("messages.2.content.1: each tool_use must have a single result.")
        if {block.get("tool_use_id") for block in content[: len(made)]} != set(made):
            yield error("messages.1: `tool_use` ids were found without `tool_result` blocks immediately after")
        if content and content[-1]["type"] == "thinking":
            yield error("messages.1: The final block in an assistant message cannot be `thinking`.")
    in_loop = len(turns) > 2 and all(block["type"] == "tool_result" for block in turns[-1][1])
    opened = [
        at for at, (role, content) in enumerate(turns) if role == "user" and content and content[0]["type"] == "text"
    ]
    if thinking.get("type") == "enabled" and in_loop and turns[opened[-1] + 1][1][0]["type"] != "thinking":
        yield error("messages.1.content.0.type: Expected `thinking` or `redacted_thinking`, but found `tool_use`.")


def responses(request, signer="openai"):
    """OpenAI's or Azure's, with nothing stored."""
    if has_surrogate(request):
        yield openai_error("We could not parse the JSON body of your request.")
    if "temperature" in request:
        yield openai_error("Unsupported parameter: 'temperature' is not supported with this model.", "temperature")
    yield from openai_schemas(request)
    items, made, answered, reasoned = request["input"], [], [], False
    for at, (item, following) in enumerate(pairwise([*items, {"role": "user"}])):
        kind = item.get("type")
        if kind == "reasoning":
            if not item.get("encrypted_content"):
                said = f"Item with id '{item['id']}' not found. Items are not persisted when `store` is set to false."
                yield openai_error(said, "input", status=404)
            elif not item["encrypted_content"].startswith(signer):
                said = "The encrypted content gAAA...wXBV could not be verified."
                yield openai_error(said, code="invalid_encrypted_content")
            if "id" in item and not following.get("id", "").startswith(("msg_", "fc_", "rs_")):
                said = f"Item '{item['id']}' of type 'reasoning' was provided without its required following item."
                yield openai_error(said, "input")
        elif item.get("id", "").endswith("_reasoned") and not reasoned:
            yield openai_error(
                f"Item '{item['id']}' was provided without its required 'reasoning' item: 'rs_1'.", "input"
            )
        reasoned = kind == "reasoning" or (reasoned and "id" in item)
        if kind == "function_call":
            made.append(item["call_id"])
            if len(item["call_id"]) > 64:
                said = f"Invalid 'input[{at}].call_id': string too long. Expected a string with maximum length 64"
                yield openai_error(said, f"input[{at}].call_id")
            if not re.fullmatch(r"[\w-]+", item["name"]):
                yield openai_error(f"Invalid 'input[{at}].name': string does not match pattern.", f"input[{at}].name")
        if kind == "function_call_output":
            answered.append(item["call_id"])
            if item["call_id"] not in made:
                yield openai_error(
                    f"No tool call found for function call output with call_id {item['call_id']}.", "input"
                )
    for id in sorted(set(made) - set(answered)):
        yield openai_error(f"No tool output found for function call {id}.", "input")


@dataclass(frozen=True)
class Vendor:
    name: str
    dialect: str
    faults: object

    def refusal(self, request):
        """Its status and body, or None."""
        return next(self.faults(request), None)


_CHAT = (openai, azure, gemini, deepseek, mistral, moonshot, groq, xai, openrouter, vllm, sglang, llamacpp, ollama)
VENDORS = {faults.__name__: Vendor(faults.__name__, "chat", faults) for faults in _CHAT}
VENDORS |= {
    "anthropic": Vendor("anthropic", "messages", anthropic),
    "responses": Vendor("responses", "responses", responses),
}
