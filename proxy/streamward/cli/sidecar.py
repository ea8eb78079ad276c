"""The proxy of `streamward run`. It takes a second or more to import, so it loads while the command is starting."""

import asyncio
from concurrent.futures import Future
from contextlib import suppress
from functools import partial

from aiohttp import web

from streamward.cli.child_environment import Destination
from streamward.cli.launch import Launch
from streamward.net.headers import KEY_HEADERS
from streamward.net.intercept.interceptor import with_door
from streamward.net.intercept.triage import Triage
from streamward.net.refusals import Refusal
from streamward.net.server import Server, tune_process
from streamward.wire.dialects import DEFAULT, dialect_at


async def serve_until(launch: Launch, stop: Future[None]) -> list[str]:
    """Serves the sockets of `launch`, and returns the summary."""
    config = launch.config
    server = Server(config, None if config.endpoints else launch.home, launch.main)
    triage = Triage(lambda: config, launch.hosts)
    # A task, so that a command which ends soon need not wait for mitmproxy to load.
    serving = asyncio.create_task(_serve(launch, server, triage))
    await asyncio.wait([serving, asyncio.wrap_future(stop)], return_when=asyncio.FIRST_COMPLETED)
    server.hurry()  # the command has ended, so nobody is left to drain for
    serving.cancel()
    with suppress(asyncio.CancelledError):
        await serving
    return [server.observer.summary(), *triage.summary()]


async def _serve(launch: Launch, server: Server, triage: Triage) -> None:
    for destination, sock in launch.ports.items():
        await server.listen(partial(_handle, server, destination), sock=sock)
    async with with_door(server, *launch.door, triage, launch.own_ports) if launch.door else server:
        tune_process()
        await asyncio.Future()


async def _handle(server: Server, destination: Destination, request: web.BaseRequest) -> web.StreamResponse:
    sdk = destination.only_for
    keys = [request.headers[name].removeprefix("Bearer ") for name in KEY_HEADERS if request.headers.get(name)]
    if sdk is None or (keys and all(map(sdk.is_own_key, keys))):
        return await server.gateway.handle(request, destination.url)
    message = (
        f"streamward did not send this request to {sdk.default.netloc}, as its key is not plainly "
        f"{sdk.vendor}'s and may be meant for another server. Name that server with `streamward run "
        f"--upstream URL` or {sdk.variables[0]}, or use interception, which needs Python 3.12."
    )
    refusal = Refusal(400, "unknown_destination", message)
    if keys or request.method == "POST":  # agents probe their base URL with no key
        server.observer.refused("-", refusal.status, refusal.code, message)
    return refusal.response(dialect_at(request.path) or DEFAULT)
