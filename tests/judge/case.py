"""One seed's client, request and route."""

import random
from dataclasses import replace
from functools import cache
from pathlib import Path

from judge import markup, native, prompts, streams, texts
from judge.habits import Habits
from support.simulation import HOSTED, config_of

#: These hosted APIs honour a prefill or refuse it. Any other server may ignore it without a word.
HONOURING = ["anthropic", "deepseek", "mistral"]
PROVIDERS = {
    "chat": [None, None, "openai", "openrouter", "ollama", "llamacpp", "deepseek", "mistral", "vllm"],
    "messages": [None, "anthropic", "anthropic", "openrouter", "ollama"],
    "responses": [None, "openai", "openrouter"],
    "ollama": [None, "ollama"],
    "gemini": [None, "gemini"],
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
COMMON = [streams.CHAT, streams.CHAT, streams.MESSAGES, streams.RESPONSES]
CLIENTS = [*COMMON * 2, native.OLLAMA, native.GEMINI]
#: The share of cases in which a target speaks another API than the client.
TRANSLATED = 0.25


class Case:
    """Everything that is fixed before the first request is sent."""

    def __init__(self, seed, recorded=False):
        self.seed, rng = seed, random.Random(seed)
        self.rng, chance = rng, rng.random
        self.dialect = rng.choice(CLIENTS)
        name, self.has_spare = self.dialect.name, chance() < 0.3
        #: The dialect that each upstream speaks.
        self.served = dict.fromkeys(MODELS.values(), self.dialect)
        if chance() < TRANSLATED:
            for upstream in rng.choice([["spare"], ["spare"], ["main"], ["main", "spare"]]):
                self.served[upstream] = rng.choice(COMMON)
            self.has_spare |= self.served["main"] is self.dialect
        spoken = {dialect.name for dialect in (self.dialect, *self.served.values())}
        self.is_translated = len(spoken) > 1
        self.is_streamed = chance() < 0.88
        self.choices = 2 if spoken == {"chat"} and chance() < 0.08 else 1
        self.has_tools = chance() < 0.45
        self.has_free_form_tool = spoken in ({"chat"}, {"responses"})
        self.reasons = chance() < 0.3
        self.signs = self.reasons and chance() < (0.35 if name == "chat" else 0.7)
        self.habits = Habits.of(seed)
        self.tags_reasoning = self.habits.tags_reasoning and self.reasons and not self.signs
        if self.tags_reasoning:  # a server that does not parse the text has nothing to split it by
            self.habits = replace(self.habits, splits_text=False)
        self.kind = texts.recorded if recorded else rng.choice(texts.KINDS)
        self.is_structured = self.kind is texts.record and chance() < 0.6
        can_store = self.served["main"] is self.dialect
        self.is_stored = can_store and chance() < {"responses": 0.25, "messages": 0.05}.get(name, 0)
        #: Refers to state that only the first target has.
        self.is_bound = self.is_stored and chance() < 0.4
        #: The provider may run a tool itself, so the request is not safe to repeat.
        self.has_side_effects = spoken == {"responses"} and not self.is_streamed and chance() < 0.2
        own = rng.choice(PROVIDERS[name])
        self.providers = {
            upstream: own if dialect is self.dialect else rng.choice(PROVIDERS[dialect.name])
            for upstream, dialect in self.served.items()
        }
        self.honouring = [one for one, provider in self.providers.items() if provider in HONOURING or chance() < 0.4]
        apis = tuple(dialect is not self.dialect and dialect.name for dialect in self.served.values())
        self.config = _config(tuple(self.providers.values()), apis, self.has_spare, chance() < 0.1)
        self.has_injection = self.has_tools and chance() < 0.2
        self.prompt = markup.page_with_injection(rng) if self.has_injection else "Tidy up the project."
        self.path, self.request = prompts.written(self)
        #: The request has a field that the provider refuses.
        self.has_defect = name in DEFECTS and not self.is_translated and chance() < 0.06
        if self.has_defect:
            self.request.update([DEFECTS[name][:2]])

    def honours_prefill(self, upstream):
        return upstream in self.honouring

    def complaint(self, request):
        """The provider's words, if it refuses this request."""
        if not self.has_defect:
            return None
        key, value, words = DEFECTS[self.dialect.name]
        return words if request.get(key) == value else None


@cache
def _config(providers, apis, has_spare, has_rules):
    """Default settings. `stranger` is on no route of this model, and must never be asked."""
    upstreams = {"stranger": {"url": "https://stranger.example/v1", "api_key_env": "SPARE_KEY"}}
    for name, provider, api in zip(MODELS.values(), providers, apis, strict=True):
        url = HOSTED if name == "main" else "https://spare.example/v1"
        settings = {"url": url, "provider": provider, "api": api, "api_key_env": name == "spare" and "SPARE_KEY"}
        upstreams[name] = {key: value for key, value in settings.items() if value}
    route = ["main"] + [{"upstream": "spare", "model": "n"}] * has_spare
    routes = [{"model": "m", "to": route}, {"model": "other", "to": "stranger"}]
    rules = [str(Path(__file__).with_name("rules.yaml"))] * has_rules
    return config_of(upstreams=upstreams, routes=routes, rules=rules)
