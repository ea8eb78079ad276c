"""Whatever an SDK raises leads to its incident."""

import openai
import pytest

from streamward.demo.script import RESET, Reply, error, stream
from streamward.wire import sse
from support.processes import until
from support.simulation import ask, chat
from support.watching import Watcher

BEGUN = [chat.opening(), *chat.text("The answer is"), 0.01]


@pytest.mark.parametrize(
    "reply",
    [
        error(503, "Overloaded."),
        Reply([b"<html><title>Bad gateway</title></html>"], 502, {"content-type": "text/html"}),
        stream(BEGUN, RESET),
        stream(BEGUN, sse.encode({"error": {"message": "The shard has crashed."}})),
    ],
)
async def test_the_error_that_a_user_pastes_finds_its_turn(reply, provider, http, start_proxy):
    provider.play(reply)
    watcher = Watcher(http, await start_proxy(retry={"total": 1}, resume="off"))
    plain = openai.DefaultAsyncHttpxClient(trust_env=False, verify=False)
    async with openai.AsyncOpenAI(
        base_url=watcher.server.base_url, api_key="k", max_retries=0, http_client=plain
    ) as sdk:
        with pytest.raises(openai.APIError) as raised:
            async for _ in await sdk.chat.completions.create(**ask()):
                pass
    await until(lambda: not watcher.server.observer.open_turns)
    [incident] = watcher.server.observer.incidents.newest_first()
    if reply.status != 200:
        assert raised.value.request_id == incident["request_id"]
    elif RESET in reply.steps:  # a provider's own error stays as it is, and is found by its words
        assert incident["request_id"] in str(raised.value)
    is_json = isinstance(raised.value.body, dict)  # of any other error the SDK prints only the status
    pasted = repr(raised.value) if is_json else raised.value.request_id
    async with http.get(f"{watcher.server.url}/streamward/incidents", params={"q": pasted}) as found:
        assert (await found.json())["incidents"] == [incident]


async def test_a_providers_own_request_id_is_left_in_its_header(provider, http, start_proxy):
    provider.play(error(400, "No.", x_request_id="req_theirs"))
    async with http.post(f"{(await start_proxy()).base_url}/chat/completions", json=ask()) as response:
        assert response.headers.getall("x-request-id") == ["req_theirs"]
