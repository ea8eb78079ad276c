"""Real sockets: a scripted provider, the proxy in front of it, and the official SDK in front of that."""

import gc
import os
from contextlib import AsyncExitStack

import aiohttp
import openai
import pytest
import uvloop
import yaml

from streamward.config.load import load
from streamward.demo.provider import Provider
from streamward.net.server import Server


def pytest_asyncio_loop_factories(config, item):
    return {"uvloop": uvloop.new_event_loop}


def pytest_xdist_auto_num_workers(config):
    """Runs a single file or test in this process, since workers would take longer to start than they save."""
    return 0 if len(config.args) == 1 and ".py" in config.args[0] else None


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """Keeps the garbage collector off the SDKs' types and the tests' cases, which are many and last to the end."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


@pytest.fixture(autouse=True)
def no_outbound_proxy(monkeypatch):
    for name in list(os.environ):
        if name.lower().endswith("_proxy") or name.startswith(("STREAMWARD_", "OTEL_")):
            monkeypatch.delenv(name)


@pytest.fixture(autouse=True)
def scratch_state_folder(monkeypatch, tmp_path_factory, request):
    monkeypatch.setenv(
        "XDG_STATE_HOME", str(tmp_path_factory.getbasetemp() / f"state-{abs(hash(request.node.nodeid))}")
    )


@pytest.fixture
async def stack():
    async with AsyncExitStack() as stack:
        yield stack


@pytest.fixture
async def provider(stack):
    return await stack.enter_async_context(Provider())


@pytest.fixture
async def spare(stack):
    return await stack.enter_async_context(Provider())


@pytest.fixture
async def http(stack):
    return await stack.enter_async_context(aiohttp.ClientSession())


@pytest.fixture
def start_proxy(stack, provider, tmp_path):
    """`await start_proxy(**config)` gives a running `Server` whose one upstream, by default, is `provider`."""

    async def start(environ=None, **settings):
        quick = {"retry": {"backoff": 0.005} | settings.pop("retry", {})}
        settings = {"upstreams": {"main": {"url": provider.url}}} | quick | settings
        (file := tmp_path / "config.yaml").write_text(yaml.safe_dump(settings, sort_keys=False))
        server = await stack.enter_async_context(Server(load(file, port=0, environ=environ or {})))
        stack.callback(server.hurry)
        return server

    return start


@pytest.fixture
def start_sdk(stack, start_proxy):
    """`await start_sdk(**config)` gives an OpenAI client, with its own retries off, behind a running proxy."""

    async def start(**settings):
        server = await start_proxy(**settings)
        plain = openai.DefaultAsyncHttpxClient(trust_env=False, verify=False)  # loading CA roots is slow
        client = openai.AsyncOpenAI(
            base_url=server.base_url, api_key="client-key", max_retries=0, timeout=20, http_client=plain
        )
        return await stack.enter_async_context(client)

    return start
