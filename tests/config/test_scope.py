"""What is learnt is kept apart by all that it depends on, and by nothing else."""

import json

import pytest

from streamward.config.scope import scope_of
from streamward.wire.chat import CHAT
from streamward.wire.messages import MESSAGES
from support.simulation import HOSTED, ask, config_of


def scope(upstreams=None, dialect=CHAT, path="/v1/chat/completions", headers=None, **fields):
    request = dialect.request(json.dumps(ask(**fields)).encode(), ask(**fields))
    request.path = path
    request.headers = {"Authorization": "Bearer one"} | (headers or {})
    return scope_of(request, config_of(upstreams=upstreams or {"main": HOSTED}).plan(request.model).targets[0])


def test_each_thing_that_a_lesson_may_depend_on_gives_another_key():
    names = ("Authorization", "Ocp-Apim-Subscription-Key", "X-Auth-Token", "Cookie", "OpenAI-Project", "anthropic-beta")
    scopes = [
        scope(),
        *(scope(headers={name: value}) for name in names for value in "ab"),
        scope({"main": "https://other.example/v1"}),
        scope({"main": HOSTED + "/deployments/b"}),
        scope(path="/openai/deployments/b/chat/completions"),
        scope(path="/v1/chat/completions?key=k"),
        scope(dialect=MESSAGES),
        scope(provider={"only": ["a"]}),
        *(scope(model="m" * 100_000 + end) for end in "ab"),
    ]
    assert (len(set(scopes)), set(map(len, scopes))) == (len(scopes), {16})


@pytest.mark.parametrize(
    "change",
    [
        {"upstreams": {"renamed": HOSTED}},
        {"content": "Another question"},
        {"headers": {"Idempotency-Key": "1", "X-Request-Id": "2", "x-stainless-retry-count": "1", "traceparent": "3"}},
    ],
)
def test_a_name_or_what_differs_from_turn_to_turn_does_not(change):
    assert scope(**change) == scope()
