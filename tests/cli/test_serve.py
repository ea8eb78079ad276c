"""`streamward serve` as a process: starting, logging, reloading and draining."""

import asyncio
import json
import signal

import aiohttp
import openai
import pytest

from streamward.config.document import ConfigError
from streamward.config.load import load
from streamward.demo.script import HANG, Reply, body, error, stream
from streamward.net.server import Server
from support.processes import finished, gated, started, until
from support.simulation import ask, chat

FIRST, REST = [chat.opening(), *chat.text("The first half, ")], [*chat.text("and the second."), *chat.ending()]


async def test_serve_prints_its_base_url_and_logs_one_line_for_each_incident(tmp_path, provider):
    provider.play(chat.answer("Fine."), error(503, "Overloaded"), chat.answer("Mended."))
    async with started(tmp_path, "serve", "--upstream", provider.url, "--port", 0) as serve:
        async with openai.AsyncOpenAI(base_url=await serve.base_url(), api_key="dummy", max_retries=0) as client:
            for expected in ("Fine.", "Mended."):
                chunks = await client.chat.completions.create(**ask())
                assert "".join([chunk.choices[0].delta.content or "" async for chunk in chunks]) == expected
        serve.process.terminate()
        status, _, log = await serve.ended()
    assert status == 0
    (line,) = log.splitlines()
    assert "mended" in line and "503 overloaded" in line and "dummy" not in line


async def test_the_main_options_can_be_variables(tmp_path, provider, http):
    provider.play(error(503, "Overloaded"))
    variables = {"UPSTREAM": provider.url, "PORT": "0", "MODE": "observe", "LOG_FORMAT": "json"}
    async with started(
        tmp_path, "serve", **{f"STREAMWARD_{name}": value for name, value in variables.items()}
    ) as serve:
        response = await http.post(f"{await serve.base_url()}/chat/completions", json=ask())
        line = json.loads((await serve.says("^{.*", on="stderr"))[0])
    assert (response.status, len(provider.requests), line["mode"]) == (503, 1, "observe")


async def test_a_busy_port_names_the_file_the_key_and_the_fix(tmp_path, provider):
    (tmp_path / "mine.yaml").write_text(f"listen: {provider.port}\nupstreams: {{main: '{provider.url}'}}")
    status, _, said = await finished(tmp_path, "serve", "--config", "mine.yaml")
    assert status == 1
    assert f"{provider.port}: the port is already in use" in said and "--port or `listen` in mine.yaml" in said


async def test_a_ca_file_that_is_no_certificate_stops_the_start_with_only_its_own_message(tmp_path):
    (tmp_path / "mine.yaml").write_text(
        "upstreams: {a: '127.0.0.1:9', b: {url: 'https://127.0.0.1:9', ca_file: mine.yaml}}"
    )
    status, _, said = await finished(tmp_path, "serve", "--config", "mine.yaml", "--port", 0)
    assert status == 1
    (line,) = said.splitlines()
    assert "upstreams.b" in line and "PEM" in line


def test_serve_with_no_upstream_says_how_to_name_one():
    with pytest.raises(ConfigError, match="Give --upstream URL"):
        load(environ={})


async def test_reload_and_drain_lose_nothing_of_200_open_streams(tmp_path, provider, spare):
    gate, file = asyncio.Event(), tmp_path / "config.yaml"
    provider.play(lambda _: Reply(gated(FIRST, REST, gate)))
    spare.play(chat.answer("From the new upstream."))
    file.write_text(f"upstreams: {{main: '{provider.url}'}}")
    async with (
        started(tmp_path, "serve", "--config", file, "--port", 0) as serve,
        aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0, force_close=True)) as http,
    ):
        url = f"{await serve.base_url()}/chat/completions"

        async def reload(text, logged):
            file.write_text(text)
            serve.process.send_signal(signal.SIGHUP)
            return await serve.says(logged, on="stderr")

        streams = await asyncio.gather(*(http.post(url, json=ask()) for _ in range(199)))
        await reload("upstream: {}", r"old config stays in force.*config.yaml, line 1.*`upstreams`")
        streams.append(await http.post(url, json=ask()))
        await reload(f"upstreams: {{main: '{spare.url}'}}", "Reloaded")
        await (await http.post(url, json=ask())).read()
        assert (len(provider.requests), len(spare.requests)) == (200, 1)

        serve.process.terminate()
        await serve.says("Waiting for 200 open streams", on="stderr")
        own = [await http.get(url.replace("v1/chat/completions", path)) for path in ("readyz", "healthz", "metrics")]
        assert [response.status for response in own] == [503, 200, 200]
        gate.set()
        assert [await response.read() for response in streams] == [b"".join(FIRST + REST)] * 200
        assert (await serve.ended())[0] == 0
    assert len(provider.requests) == 200


async def test_a_stream_can_still_retry_on_its_old_upstream_after_a_reload(start_proxy, provider, spare, http):
    gate = asyncio.Event()
    provider.play(Reply(gated([], [], gate)), chat.answer("Again."))
    server = await start_proxy()
    asking = asyncio.ensure_future(http.post(f"{server.base_url}/chat/completions", json=ask()))
    await until(lambda: provider.requests)
    server.gateway.reload(load(upstream=spare.url))
    await asyncio.sleep(0.01)
    gate.set()
    assert b"Agai" in await (await asking).read()
    assert (len(provider.requests), spare.requests) == (2, [])


async def test_a_request_that_is_still_being_sent_survives_the_drain(provider, http):
    provider.play(body({"ok": True}))
    draining = asyncio.Event()

    async def upload():
        yield b"first "
        await draining.wait()
        yield b"second"

    async with Server(load(upstream=provider.url, port=0)) as server:
        asking = asyncio.ensure_future(http.post(f"{server.base_url}/files", data=upload()))
        await until(lambda: server.gateway.is_busy)
        asyncio.get_running_loop().call_later(0.1, draining.set)
    assert await (await asking).json() == {"ok": True}
    assert provider.requests[0].body == b"first second"


async def test_a_stream_that_outlasts_the_drain_ends_in_an_error_that_the_sdk_raises(tmp_path, provider):
    provider.play(stream(FIRST, HANG))
    (file := tmp_path / "config.yaml").write_text("limits: {drain: 0.05}")
    async with Server(load(file, upstream=provider.url, port=0)) as server:
        client = openai.AsyncOpenAI(base_url=server.base_url, api_key="dummy", max_retries=0)
        chunks = await client.chat.completions.create(**ask())
    async with client:
        with pytest.raises(openai.APIError, match="shutting down"):
            [chunk async for chunk in chunks]
    await asyncio.wait_for(provider.requests[0].ended.wait(), 30)


async def test_a_second_interrupt_ends_guarded_and_unguarded_streams_without_making_them_look_whole(
    tmp_path, provider, http
):
    provider.play(stream(FIRST, HANG))
    async with started(tmp_path, "serve", "--upstream", provider.url, "--port", 0) as serve:
        base = await serve.base_url()
        guarded, unguarded = await http.post(f"{base}/chat/completions", json=ask()), await http.get(f"{base}/files/1")
        serve.process.send_signal(signal.SIGINT)
        await serve.says("Waiting for", on="stderr")
        serve.process.send_signal(signal.SIGINT)
        assert b"shutting down" in await guarded.read()
        with pytest.raises(aiohttp.ClientPayloadError):
            await unguarded.read()
        assert (await serve.ended())[0] == 0
