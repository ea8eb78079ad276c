"""The paths, headers and keys of a translated attempt, the requests beside a turn, and `check`."""

import asyncio

import pytest

from streamward.cli.check_upstreams import try_upstreams
from streamward.config.load import load
from streamward.demo.script import body, error
from streamward.wire.messages import MESSAGES
from support.processes import invoke
from support.tellers import Said
from support.translating import asking, says

NO_PATH = body(b"404 page not found", 404, content_type="text/plain")
CLAUDE = {"x-api-key": "client-key", "anthropic-version": "2023-06-01", "anthropic-beta": "some-beta"}


def only(path, script):
    return lambda request: script(request) if request.path == path else NO_PATH


async def test_the_clients_key_moves_to_where_the_other_api_reads_it(start_proxy, provider, http):
    provider.play(says("chat", Said("Hi.")))
    proxy = await start_proxy(upstreams={"main": {"url": provider.url, "api": "chat"}})
    assert (
        await http.post(proxy.url + "/v1/messages?beta=true", json=asking("messages"), headers=CLAUDE)
    ).status == 200
    (sent,) = provider.requests
    assert (sent.path, sent.headers["Authorization"]) == ("/v1/chat/completions", "Bearer client-key")
    assert not any(name.lower().startswith("anthropic") for name in sent.headers)


@pytest.mark.parametrize("own_key", [True, False])
async def test_a_spare_of_another_api_never_gets_the_clients_key(start_proxy, provider, spare, http, own_key):
    provider.play(error(402, "No credit."))
    spare.play(says("messages", Said("Hi.")))
    second = {"url": spare.url.removesuffix("/v1"), "api": "messages"} | ({"api_key_env": "KEY"} if own_key else {})
    proxy = await start_proxy({"KEY": "spare-key"}, upstreams={"main": provider.url, "spare": second})
    key = {"Authorization": "Bearer client-key"}
    assert (await http.post(proxy.url + "/v1/responses", json=asking("responses"), headers=key)).status == 200
    (sent,) = spare.requests
    assert (sent.path, sent.headers["anthropic-version"]) == ("/v1/messages", "2023-06-01")
    assert "client-key" not in str(sent.headers) and sent.headers.get("x-api-key") == ("spare-key" if own_key else None)


async def test_chat_is_found_beside_the_clients_path_and_then_tokens_are_counted_here(start_proxy, provider, http):
    provider.play(only("/api/v1/chat/completions", says("chat", Said("Hi."))))
    url = (await start_proxy(upstreams={"main": provider.url.removesuffix("/v1")})).url + "/api/v1/messages"
    assert (await http.post(url, json=asking("messages"), headers=CLAUDE)).status == 200
    long = asking("messages", {"role": "user", "content": "x = f(y)\n" * 1000}, stream=False)
    counted = await (await http.post(url + "/count_tokens?beta=true", json=long, headers=CLAUDE)).json()
    assert 2800 < counted["input_tokens"] < 3100 and len(provider.requests) == 2


async def test_the_sdk_counts_and_compacts_through_a_chat_server(start_sdk, provider):
    provider.play(says("chat", Said("The tides are noted.")))
    client = await start_sdk(upstreams={"main": {"url": provider.url, "api": "chat"}})
    history = [{"role": "user", "content": "Note the tides."}, {"role": "assistant", "content": "Done."}]
    assert (await client.responses.input_tokens.count(model="m", input=history)).input_tokens > 10
    compacted = await client.responses.compact(model="m", input=history)
    assert (compacted.object, [item.type for item in compacted.output]) == (
        "response.compaction",
        ["message", "compaction"],
    )
    await client.responses.create(model="m", input=[item.to_dict(warnings=False) for item in compacted.output])
    assert provider.requests[-1].json["messages"][-1]["content"].endswith("The tides are noted.")


def config_file(folder, provider, api):
    (file := folder / "config.yaml").write_text(f"upstreams: {{main: {{url: '{provider.url}', api: {api}}}}}")
    return file


async def test_check_says_offline_what_the_config_alone_shows(tmp_path, provider):
    result = await asyncio.to_thread(invoke, "check", "--config", config_file(tmp_path, provider, "null"), "--offline")
    expected = "`main` gets Chat untranslated; Responses and Messages untranslated, or translated to Chat if it lacks"
    assert result.exit_code == 0 and expected in result.stdout and not provider.requests


@pytest.mark.parametrize(
    ("api", "needed", "verdict", "expected"),
    [
        ("chat", [], "ok", "`main` gets Chat untranslated; Responses and Messages translated to Chat"),
        (
            "[responses, chat]",
            [],
            "note",
            "`main` has no /responses, so it cannot serve clients of Responses and Messages.",
        ),
        ("null", [MESSAGES], "ok", "`main` gets Messages translated to Chat, as it lacks the path"),
        ("responses", [MESSAGES], "FAIL", "`main` has no /responses, so it cannot serve clients of Messages."),
    ],
)
async def test_check_says_how_each_client_would_reach_each_target(tmp_path, provider, api, needed, verdict, expected):
    provider.play(only("/v1/chat/completions", lambda _: error(400, "`model` is required.")))
    finding = (await try_upstreams(load(config_file(tmp_path, provider, api)), needed))[1]
    assert finding[0] == verdict and expected in finding[1]
