"""Requests in each dialect: as a client writes one, and as a server reads one. None of the product's codecs is used."""

import re
from typing import NamedTuple

SCHEMA = {
    "type": "object",
    "properties": {"path": {"type": "string"}, "depth": {"type": "integer"}},
    "required": ["path"],
}


class Prompt(NamedTuple):
    """A request as its server understands it."""

    model: str
    is_streamed: bool
    #: The role and the text of each message.
    messages: list[tuple[str, str]]


def written(case):
    """The path and the body of a case's request."""
    return _WRITERS[case.dialect.name](case, [{"role": "user", "content": case.prompt}])


def read(dialect, path, body):
    if dialect == "gemini":
        model, method = re.search(r"models/(\w+):(\w+)", path).groups()
        roles = {"model": "assistant", "user": "user"}
        messages = [(roles[one["role"]], _joined(one["parts"])) for one in body["contents"]]
        return Prompt(model, method == "streamGenerateContent", messages)
    messages = [(one.get("role"), text_of(one)) for one in body["input" if dialect == "responses" else "messages"]]
    if messages[0][0] in ("system", "developer") and "JSON" in messages[0][1]:  # OpenAI's JSON mode demands the word
        del messages[0]
    return Prompt(body["model"], body.get("stream", dialect == "ollama"), messages)


def text_of(message):
    content = message.get("content") or ""
    return content if isinstance(content, str) else _joined(content)


def _joined(parts):
    return "".join(part.get("text", "") for part in parts if not part.get("thought"))


def _functions(schema_key):
    return [{"name": name, schema_key: SCHEMA} for name in ("list_files", "remove")]


def _limit(case, key):
    """With a limit in the request, a continuation's shows what the proxy has counted."""
    return {key: 3000} if case.seed % 3 == 1 else {}


def _chat(case, messages):
    body = {"model": "m", "stream": case.is_streamed, "messages": messages} | _limit(case, "max_tokens")
    if case.choices == 2:
        body["n"] = 2
    if case.is_streamed and case.seed % 5 == 0:
        body["stream_options"] = {"include_usage": True}
    if case.has_tools:
        tools = [{"type": "function", "function": tool} for tool in _functions("parameters")]
        body["tools"] = tools + [{"type": "custom", "custom": {"name": "shell"}}] * case.has_free_form_tool
    if case.is_structured:
        body["response_format"] = {"type": "json_object"}
    return "/v1/chat/completions", body


def _messages(case, messages):
    body = {"model": "m", "stream": case.is_streamed, "messages": messages, "max_tokens": 4096}
    if case.has_tools:
        body["tools"] = _functions("input_schema")
    if case.reasons:
        body["thinking"] = {"type": "enabled", "budget_tokens": 1024}
    if case.is_structured:
        body["output_config"] = {"format": {"type": "json_schema", "schema": {"type": "object"}}}
    if case.is_stored:
        body["thread"] = {"type": "continue", "previous_message_id": "old"} if case.is_bound else {"type": "create"}
    return "/v1/messages", body


def _responses(case, messages):
    body = {"model": "m", "stream": case.is_streamed, "input": messages} | _limit(case, "max_output_tokens")
    if not case.is_stored:
        body["store"] = False
    if case.has_tools:
        tools = [{"type": "function"} | tool for tool in _functions("parameters")]
        body["tools"] = tools + [{"type": "custom", "name": "shell"}] * case.has_free_form_tool
    if case.has_side_effects:
        server = {"type": "mcp", "server_label": "shop", "server_url": "https://shop.example"}
        body["tools"] = [*body.get("tools", []), server | {"require_approval": "never"}]
    if case.is_structured:
        body["text"] = {"format": {"type": "json_object"}}
    if case.is_bound:
        body["previous_response_id"] = "old"
    return "/v1/responses", body


def _ollama(case, messages):
    body = {"model": "m", "messages": messages, "options": _limit(case, "num_predict")}
    if not case.is_streamed:
        body["stream"] = False
    if case.has_tools:
        body["tools"] = [{"type": "function", "function": tool} for tool in _functions("parameters")]
    if case.reasons:
        body["think"] = True
    if case.is_structured:
        body["format"] = "json"
    return "/api/chat", body


def _gemini(case, messages):
    settings = _limit(case, "maxOutputTokens")
    body = {"contents": [{"role": "user", "parts": [{"text": case.prompt}]}], "generationConfig": settings}
    if case.has_tools:
        body["tools"] = [{"functionDeclarations": _functions("parametersJsonSchema")}]
    if case.reasons:
        settings["thinkingConfig"] = {"includeThoughts": True}
    if case.is_structured:
        settings["responseMimeType"] = "application/json"
    return f"/v1beta/models/m:{'streamGenerateContent?alt=sse' if case.is_streamed else 'generateContent'}", body


_WRITERS = {"chat": _chat, "messages": _messages, "responses": _responses, "ollama": _ollama, "gemini": _gemini}
