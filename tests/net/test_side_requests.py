"""Requests beside the guarded ones: counting tokens, fetching a stored response, background jobs."""

import pytest

from streamward.demo.script import body, error, stream
from support.sdk_users import QUESTION, MessagesUser, ResponsesUser
from support.tellers import TELLERS, Said


async def test_tokens_are_counted_without_the_reasoning_that_the_proxy_made(provider, start_proxy, stack):
    provider.play(stream(TELLERS["messages"].events(Said("<think>Hm.</think>Yes."))), body({"input_tokens": 12}))
    user = MessagesUser(await start_proxy(), default_headers={"anthropic-beta": "some-feature"})
    client = await stack.enter_async_context(user.client)
    counted = await client.messages.count_tokens(model="m", messages=[QUESTION, *(await user.ask()).history])
    assert counted.input_tokens == 12
    assert provider.requests[1].path == "/v1/messages/count_tokens"
    assert provider.requests[1].json["messages"][1]["content"] == [{"type": "text", "text": "Yes."}]
    for request in provider.requests:
        assert request.headers["anthropic-beta"] == "some-feature"
        assert request.headers["anthropic-version"]


async def test_a_response_that_a_spare_stored_is_fetched_from_that_spare(provider, spare, start_proxy, stack):
    reply = TELLERS["responses"].whole(Said("Stored."))
    provider.play(error(402, "No credit"))
    spare.play(body(reply))
    user = ResponsesUser(await start_proxy(upstreams={"main": provider.url, "spare": spare.url}))
    client = await stack.enter_async_context(user.client)
    made = await user.ask(stream=False, store=True)
    assert (await client.responses.retrieve(made.id)).output_text == "Stored."
    assert [request.path for request in spare.requests] == ["/v1/responses", "/v1/responses/resp_one"]


@pytest.mark.parametrize(("path", "fields"), [("/responses", {"background": True}), ("/threads/t/messages", {})])
async def test_what_is_not_to_be_guarded_is_sent_once(provider, start_proxy, http, path, fields):
    provider.play(error(500, "Oops"))
    async with http.post(
        (await start_proxy()).base_url + path, json={"input": "Hi", "role": "user"} | fields
    ) as response:
        assert (response.status, len(provider.requests)) == (500, 1)


@pytest.mark.parametrize(
    ("sent", "status", "kind"), [(b"{", 400, "invalid_request_error"), (b" " * 2000, 413, "request_too_large")]
)
async def test_the_proxys_own_refusals_have_anthropics_shape_and_types(start_proxy, http, sent, status, kind):
    async with http.post((await start_proxy(limits={"request_mb": 0.001})).url + "/v1/messages", data=sent) as response:
        refusal = await response.json()
    assert (response.status, refusal["type"], refusal["error"]["type"]) == (status, "error", kind)
