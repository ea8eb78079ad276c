"""Each way of reaching a provider, at the settings that do best against faults."""

import json
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from dataclasses import dataclass
from typing import Any

from openai import AsyncOpenAI

from rig import proxies
from rig.scenarios import TIMEOUT

#: How long a failing primary is left alone, where that can be set.
COOLDOWN = 3
#: The SDK's read timeout behind a proxy, which must have time to act first.
SDK_TIMEOUT = 5 * TIMEOUT
RETRIES = 3


@dataclass(frozen=True)
class Route:
    """A model name of its own, so that what a proxy remembers of one fault does not touch the next."""

    model: str
    primary: str
    spare: str | None
    prefills: bool


Connect = Callable[[Route], AsyncOpenAI]


def _sdk(url: str, timeout: float = SDK_TIMEOUT, **options: Any) -> AsyncOpenAI:
    return AsyncOpenAI(base_url=url, api_key=proxies.KEY, timeout=timeout, **options)


@asynccontextmanager
async def direct(routes: Sequence[Route]) -> AsyncIterator[Connect]:
    yield lambda route: _sdk(route.primary, TIMEOUT)


@asynccontextmanager
async def streamward(routes: Sequence[Route]) -> AsyncIterator[Connect]:
    upstreams, table = dict[str, object](), []
    for route in routes:
        urls = {route.model: route.primary} | ({f"{route.model}-spare": route.spare} if route.spare else {})
        upstreams |= {name: {"url": url, "provider": "vllm" if route.prefills else None} for name, url in urls.items()}
        table.append({"model": [route.model], "to": list(urls)})
    settings = {
        "upstreams": upstreams,
        "routes": table,
        "timeouts": {"first_output": TIMEOUT, "idle": TIMEOUT},
        "retry": {"attempts": RETRIES + 1, "skip_after": 2, "skip_for": COOLDOWN},
    }
    async with proxies.streamward(routes[0].primary, settings) as proxy:
        yield lambda _: _sdk(proxy.url)


@asynccontextmanager
async def litellm(routes: Sequence[Route]) -> AsyncIterator[Connect]:
    # It continues a cut stream only on a fallback, so with no spare the fallbacks are the primary under other names.
    models, fallbacks = [], []
    for route in routes:
        spares = {f"{route.model}-spare-{number}": route.spare or route.primary for number in (1, 2)}
        # With a spare it should leave a failing primary at once. Without one, a cooldown would only refuse requests.
        for name, url in ({route.model: route.primary} | spares).items():
            is_left = name == route.model and bool(route.spare)
            waits = {"stream_timeout": TIMEOUT, "stream_ttft_timeout": TIMEOUT, "cooldown_time": COOLDOWN * is_left}
            retries = RETRIES if name == route.model and not is_left else 0
            model = proxies.litellm_model(name, url, **waits, num_retries=retries)
            models.append(model | {"model_info": {"supports_assistant_prefill": route.prefills}})
        fallbacks += [{route.model: list(spares)}, {next(iter(spares)): list(spares)[1:]}]
    router = {
        "fallbacks": fallbacks,
        "allowed_fails": 1,
        "enable_mid_stream_fallback_continuation": True,
    }
    async with proxies.litellm(routes[0].primary, {"model_list": models, "router_settings": router}) as proxy:
        yield lambda _: _sdk(proxy.url)


@asynccontextmanager
async def portkey(routes: Sequence[Route]) -> AsyncIterator[Connect]:
    def config(route: Route) -> str:
        retry = {"attempts": RETRIES, "on_status_codes": [408, 429, 500, 502, 503, 504], "use_retry_after_header": True}
        *first, last = [proxies.portkey_target(url) for url in (route.primary, route.spare) if url]
        targets = [*first, last | {"retry": retry}]
        return json.dumps({"strategy": {"mode": "fallback"}, "request_timeout": TIMEOUT * 1000, "targets": targets})

    async with proxies.portkey(routes[0].primary) as proxy:
        yield lambda route: _sdk(proxy.url, default_headers={"x-portkey-config": config(route)})


CONTENDERS: dict[str, Callable[[Sequence[Route]], AbstractAsyncContextManager[Connect]]] = {
    start.__name__: start for start in (direct, streamward, litellm, portkey)
}
