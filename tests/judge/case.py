"""One seed's client, request and route."""

import random
from dataclasses import replace
from functools import cache
from pathlib import Path

from judge import markup, streams, texts
from judge.habits import Habits
from support.simulation import HOSTED, config_of

#: These hosted APIs honour a prefill or refuse it. Any other server may ignore it without a word.
HONOURING = ["anthropic", "deepseek", "mistral"]
PROVIDERS = {
    "chat": [None, None, "openai", "openrouter", "ollama", "llamacpp", "deepseek", "mistral", "vllm"],
    "messages": [None, "anthropic", "anthropic", "openrouter", "ollama"],
    "responses": [None, "openai", "openrouter"],
}
SCHEMA = {
    "type": "object",
    "properties": {"path": {"type": "string"}, "depth": {"type": "integer"}},
    "required": ["path"],
}
DEFECTS = {
    "chat": (
        "max_tokens",
        4096,
        "Unsupported parameter: 'max_tokens' is not supported with this model. Use 'max_completion_tokens' instead.",
    ),
    "messages": (
        "max_tokens",
        9000,
        "max_tokens: 9000 > 8192, which is the maximum allowed number of output tokens for m",
    ),
    "responses": ("temperature", 0.5, "Unsupported parameter: 'temperature' is not supported with this model."),
}
#: The upstream that serves each model.
MODELS = {"m": "main", "n": "spare"}


class Case:
    """Everything that is fixed before the first request is sent."""

    def __init__(self, seed, recorded=False):
        self.seed, rng = seed, random.Random(seed)
        self.rng, chance = rng, rng.random
        self.dialect = rng.choice([streams.CHAT, streams.CHAT, streams.MESSAGES, streams.RESPONSES])
        name = self.dialect.name
        self.is_streamed = chance() < 0.88
        self.choices = 2 if name == "chat" and chance() < 0.08 else 1
        self.has_tools = chance() < 0.45
        self.reasons = chance() < 0.3
        self.signs = self.reasons and chance() < (0.35 if name == "chat" else 0.7)
        self.habits = Habits.of(seed)
        self.tags_reasoning = self.habits.tags_reasoning and self.reasons and not self.signs
        if self.tags_reasoning:  # a server that does not parse the text has nothing to split it by
            self.habits = replace(self.habits, splits_text=False)
        self.kind = texts.recorded if recorded else rng.choice(texts.KINDS)
        self.is_structured = self.kind is texts.record and chance() < 0.4
        self.is_stored = name != "chat" and chance() < (0.25 if name == "responses" else 0.05)
        #: Refers to state that only the first target has.
        self.is_bound = self.is_stored and chance() < 0.4
        #: The provider may run a tool itself, so the request is not safe to repeat.
        self.has_side_effects = name == "responses" and not self.is_streamed and chance() < 0.2
        self.provider = rng.choice(PROVIDERS[name])
        self.honouring = [target for target in MODELS.values() if self.provider in HONOURING or chance() < 0.4]
        self.has_spare = chance() < 0.3
        self.config = _config(self.provider, self.has_spare, chance() < 0.1)
        #: The request has a field that the provider refuses.
        self.has_defect = chance() < 0.06
        self.history = "input" if name == "responses" else "messages"
        self.has_injection = self.has_tools and chance() < 0.2
        prompt = markup.page_with_injection(rng) if self.has_injection else "Tidy up the project."
        self.request = {"model": "m", "stream": self.is_streamed, self.history: [{"role": "user", "content": prompt}]}
        self.request |= getattr(self, f"_{name}_fields")()
        if seed % 3 == 1:  # a continuation's limit then shows what the proxy has counted
            self.request.setdefault("max_output_tokens" if name == "responses" else "max_tokens", 3000)
        if self.has_defect:
            self.request.update([DEFECTS[name][:2]])

    def honours_prefill(self, upstream):
        return upstream in self.honouring

    def complaint(self, request):
        """The provider's words, if it refuses this request."""
        key, value, words = DEFECTS[self.dialect.name]
        return words if self.has_defect and request.get(key) == value else None

    def _chat_fields(self):
        fields = {"n": 2} if self.choices == 2 else {}
        if self.is_streamed and self.seed % 5 == 0:
            fields["stream_options"] = {"include_usage": True}
        if self.has_tools:
            tools = [{"type": "function", "function": tool} for tool in _functions("parameters")]
            fields["tools"] = [*tools, {"type": "custom", "custom": {"name": "shell"}}]
        if self.is_structured:
            fields["response_format"] = {"type": "json_object"}
        return fields

    def _messages_fields(self):
        fields = {"max_tokens": 4096}
        if self.has_tools:
            fields["tools"] = _functions("input_schema")
        if self.reasons:
            fields["thinking"] = {"type": "enabled", "budget_tokens": 1024}
        if self.is_structured:
            fields["output_config"] = {"format": {"type": "json_schema", "schema": {"type": "object"}}}
        if self.is_stored:
            fields["thread"] = (
                {"type": "continue", "previous_message_id": "old"} if self.is_bound else {"type": "create"}
            )
        return fields

    def _responses_fields(self):
        fields = {} if self.is_stored else {"store": False}
        if self.has_tools:
            tools = [{"type": "function"} | tool for tool in _functions("parameters")]
            fields["tools"] = [*tools, {"type": "custom", "name": "shell"}]
        if self.has_side_effects:
            server = {"type": "mcp", "server_label": "shop", "server_url": "https://shop.example"}
            fields["tools"] = [*fields.get("tools", []), server | {"require_approval": "never"}]
        if self.is_structured:
            fields["text"] = {"format": {"type": "json_object"}}
        if self.is_bound:
            fields["previous_response_id"] = "old"
        return fields


def _functions(schema_key):
    return [{"name": name, schema_key: SCHEMA} for name in ("list_files", "remove")]


@cache
def _config(provider, has_spare, has_rules):
    """Default settings. `stranger` is on no route of this model, and must never be asked."""
    target = {"url": HOSTED} | ({"provider": provider} if provider else {})
    upstreams = {"main": target} | {
        name: target | {"url": f"https://{name}.example/v1", "api_key_env": "SPARE_KEY"}
        for name in ("stranger", "spare")
    }
    route = ["main"] + [{"upstream": "spare", "model": "n"}] * has_spare
    routes = [{"model": "m", "to": route}, {"model": "other", "to": "stranger"}]
    rules = [str(Path(__file__).with_name("rules.yaml"))] * has_rules
    return config_of(upstreams=upstreams, routes=routes, rules=rules)
