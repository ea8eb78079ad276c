"""The handler of every request: checks who is asking, then answers it, guards it or passes it through."""

import asyncio
import random
import re
from itertools import filterfalse
from time import monotonic
from urllib.parse import SplitResult

from aiohttp import web

from streamward.config.binding import base_at
from streamward.config.plan import Config, Endpoint
from streamward.config.scope import caller_in
from streamward.net import access, destinations, passthrough, reading, unspoken, websockets
from streamward.net.aiohttp_compat import ask_for_body
from streamward.net.exchange import Exchange
from streamward.net.own_pages import is_own, own_page
from streamward.net.pools import Pools
from streamward.net.readiness import Readiness
from streamward.net.refusals import Refusal
from streamward.net.turns import Turns
from streamward.net.unguarded import unguarded_api, unguarded_websocket
from streamward.observe.observer import Observer
from streamward.turn.memory import Memory
from streamward.turn.translations import Translations
from streamward.wire.dialect import Dialect
from streamward.wire.dialects import DEFAULT, dialect_at, stored_id_in
from streamward.wire.request import Request


class Gateway:
    """Holds the config in force, and takes each request to its answer."""

    def __init__(self, config: Config, observer: Observer, memory: Memory) -> None:
        self._pools = Pools(config)
        self._retired: dict[Pools, asyncio.Task[None]] = {}
        self._memory, self._routing, self._successors = memory, memory.routing, memory.resumed_replies
        self.observer = observer
        self.readiness = Readiness()
        self.turns = Turns(observer, memory)

    @property
    def config(self) -> Config:
        return self._pools.config

    @property
    def is_busy(self) -> bool:
        return any(pools.users for pools in (self._pools, *self._retired))

    def reload(self, config: Config) -> None:
        """Gives new requests `config`. Open ones keep the config and the connections that they began with."""
        old, self._pools = self._pools, Pools(config)
        self.observer.reconfigured(old.config, config)
        self._retired[old] = asyncio.create_task(self._retire(old))

    async def close(self) -> None:
        for task in self._retired.values():
            task.cancel()
        for pools in (self._pools, *self._retired):
            await pools.close()

    async def _retire(self, pools: Pools) -> None:
        while pools.users:
            await asyncio.sleep(1)
        # A turn that is kept for its client to come back to goes on with no request.
        lingering = set(self.turns.running)
        while lingering := lingering & self.turns.running:
            await asyncio.sleep(1)
        await pools.close()
        del self._retired[pools]

    async def handle(
        self, request: web.BaseRequest, home: SplitResult | None = None, intercepted: bool = False
    ) -> web.StreamResponse:
        """Answers a request. `home` is where it is bound, if not for the first upstream.

        `intercepted`: the client dialled that host itself.
        """
        pools, request_id = self._pools, random.randbytes(8).hex()
        # Not `raw_path`: a request line may hold a whole URL, whose host must play no part.
        path, own_headers = request.rel_url.raw_path_qs, {"x-streamward-request-id": request_id}
        exchange = Exchange(request, request_id, pools.config, pools.upstreams, own_headers, path)
        dialect = dialect_at(request.path) if request.method == "POST" else None
        response: web.StreamResponse | None
        pools.users += 1
        try:
            # On an intercepted host every path is the provider's, and the forward proxy has checked who is asking.
            if intercepted or (response := self._answer_here(exchange)) is None:
                if self.readiness.is_draining:
                    self.readiness.admit(request)
                    exchange.is_last = True
                if home or path.startswith(destinations.PREFIX) or not pools.config.endpoints:
                    _bind(exchange, pools, home, intercepted)
                response = await self._send_on(exchange, dialect)
        except Refusal as refusal:
            if intercepted and not dialect and isinstance(refusal, passthrough.Unreachable) and request.transport:
                if not refusal.retryable:  # as for a certificate, which the client itself might have accepted
                    self.observer.refused(request_id, refusal.status, refusal.code, refusal.message)
                request.transport.close()  # this is no turn, and it fails as it would have without the proxy
                return web.Response(status=refusal.status)
            is_signing_in = "WWW-Authenticate" in refusal.headers and "Authorization" not in request.headers
            if not is_signing_in:
                self.observer.refused(request_id, refusal.status, refusal.code, refusal.message)
            response = refusal.response(dialect or DEFAULT, request_id)
        except ConnectionError:
            return web.Response(status=499)  # the client has left
        finally:
            pools.users -= 1
        if not response.prepared:
            response.headers.update(own_headers)
            if self.readiness.is_draining:  # to close without saying so would race the client's next request
                response.force_close()
        return response

    def _answer_here(self, exchange: Exchange) -> web.Response | None:
        request, config = exchange.request, exchange.config
        path = request.path
        if path == "/healthz":  # probes come with any Host, and no token
            return web.json_response({"status": "ok"})
        if path == "/readyz":
            return self.readiness.answer()
        if cors := access.check_origin(request, config):
            exchange.own_headers |= cors
            if request.method == "OPTIONS" and "Access-Control-Request-Method" in request.headers:
                return access.preflight(request)
        if path == "/" and request.method == "GET" and "text/html" in request.headers.get("Accept", ""):
            return web.Response(status=302, headers={"Location": "streamward/"})
        if config.token:
            access.check_token(request, config.token)
        if is_own(path):
            about = {"has_token": bool(config.token), "is_draining": self.readiness.is_draining}
            return own_page(request, self.observer, about)
        if ".." in path and ".." in re.split(r"[/\\;]", path):  # it would take an upstream's key out of its base URL
            raise Refusal(400, "invalid_path", "The path has a `..` segment. Write it without one.")
        return None

    async def _send_on(self, exchange: Exchange, dialect: Dialect | None) -> web.StreamResponse:
        request, config = exchange.request, exchange.config
        if not (dialect and (encoding := reading.encoding_of(request))):
            await ask_for_body(request)
            return await self._pass_through(exchange, None)
        limit = config.settings.limits.request_mb
        exchange.body = exchange.body_as_sent = await reading.read_body(request, limit)
        if encoding != "identity":
            exchange.body = await asyncio.to_thread(reading.decoded, exchange.body_as_sent, encoding, limit)
        if not (asked := reading.parsed(exchange.body, dialect, exchange.path)):
            return await self._pass_through(exchange, exchange.body)
        vendor = destinations.vendor_shown(config, request) if config.has_choice_of_vendor else None
        exchange.plan = config.plan(asked.model, vendor)
        if not dialect.generates(request.path):
            return await self._relay_as_routed(exchange, dialect, asked)
        response = await self.turns.guard(exchange, dialect, asked)
        if response.status >= 400 and isinstance(response, web.Response) and exchange.plan.policy.mode == "guard":
            unspoken.explain(response, dialect, exchange.plan.targets[0].endpoint)
        return response

    async def _relay_as_routed(self, exchange: Exchange, dialect: Dialect, asked: Request) -> web.StreamResponse:
        """Relays a request, as for a token count, to its model's upstream, less the reasoning that the proxy made.

        For a target of another API, the proxy answers: it estimates a count, and has the model write a compaction.
        """
        asked.headers, asked.path, memory, now = exchange.request.headers, exchange.path, self._memory, monotonic()
        followed = self._successors.applied(asked, exchange.plan, monotonic())
        if isinstance(followed, dict) and followed is not asked.data:
            asked = asked.with_data(followed)
        targets = memory.missing_paths.applied(
            dialect, asked, self._routing.targets_for(exchange.plan, asked, now), now
        )
        translations = Translations(dialect, asked, exchange.plan, memory.lessons)
        able = next(filterfalse(translations.obstacle, memory.health.in_order(targets, now)), None)
        if able and (translation := translations.of(able)):
            if count := dialect.token_count(exchange.request.path, translation.estimated_tokens):
                return web.json_response(count | {"streamward": {"repairs": ["usage_estimated"]}})
            if asked.wants_summary:
                return await self.turns.guard(exchange, dialect, asked)
        target = next((one for one in targets if not one.apis or dialect in one.apis), targets[0])
        body = asked.reworded(asked.with_history(asked.data, target.history), target.model if target.renamed else None)
        return await passthrough.relay(exchange, self.observer, target.endpoint, target.provider, body)

    async def _pass_through(self, exchange: Exchange, body: bytes | None) -> web.StreamResponse:
        request, config = exchange.request, exchange.config
        to, *others = allowed = destinations.upstreams_meant(config, request)
        if request.headers.get("Upgrade", "").lower() == "websocket":
            return await self._upgrade(exchange, to)
        if request.method == "POST" and (api := unguarded_api(request.path)):
            self.observer.unguarded(api.api, api.notice(to.url.netloc))
        if named_id := stored_id_in(exchange.path.partition("?")[0]):
            stored_id, caller, now = named_id, caller_in(request.headers, exchange.path), monotonic()
            if request.method == "DELETE":  # of a resumed reply, only what finished it is still stored
                holders = [self._successors.delete(one.url.netloc, caller, named_id, now) for one in allowed]
                stored_id = next(filter(None, holders), stored_id)
                exchange.path = exchange.path.replace(named_id, stored_id, 1)
            if maker := self._routing.home_of([stored_id], caller, now):  # it is fetched or deleted where it was made
                to = next((endpoint for endpoint in allowed if endpoint.name == maker), to)
            elif others and not request.body_exists:
                return await passthrough.fetch(exchange, self.observer, allowed)
        return await passthrough.relay(exchange, self.observer, to, config.providers[to], body)

    async def _upgrade(self, exchange: Exchange, to: Endpoint) -> web.StreamResponse:
        request, config = exchange.request, exchange.config
        if (dialect := dialect_at(request.path)) and dialect.has_websocket:
            is_guarding = any(route.policy.mode == "guard" for route in config.routes)
            if is_guarding and dialect.falls_back_to_http(request.headers):
                refusal = Refusal(426, "use_http", "streamward guards this API over HTTP.")
                return refusal.response(dialect, exchange.id)
            api = unguarded_websocket(dialect)
            self.observer.unguarded(api.api, api.notice(to.url.netloc))
        return await websockets.relay(exchange, to)


def _bind(exchange: Exchange, pools: Pools, home: SplitResult | None, intercepted: bool) -> None:
    """Points the exchange at the upstream that its client chose, by dialling it or by naming it in the path."""
    chosen: SplitResult | str
    if home and intercepted:
        chosen = base_at(pools.config, home, exchange.request.path)
    elif exchange.path.startswith(destinations.PREFIX):
        chosen, exchange.path = destinations.named_upstream(pools.config, exchange.path)
    elif home:
        chosen = home
    else:
        raise Refusal(404, "no_upstream", "No upstream is named for this port. Give --upstream URL.")
    exchange.config, exchange.upstreams = pools.bound_for(chosen)
