"""Serves the sockets of `streamward run`. It takes a second to import, so it loads while the command is starting."""

import asyncio
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from typing import Any

from aiohttp import web

from streamward.cli.child_environment import Destination
from streamward.cli.launch import Launch
from streamward.net.headers import KEY_HEADERS
from streamward.net.intercept.interceptor import with_forward_proxy
from streamward.net.intercept.triage import Triage
from streamward.net.refusals import Refusal
from streamward.net.server import Server, tune_process
from streamward.observe.text import NO_TURNS
from streamward.wire.dialects import DEFAULT, dialect_at


async def serve_command(
    launch: Launch, is_agents_port: Callable[[int], bool], must_stay: Future[bool], report: Callable[[list[str]], None]
) -> None:
    """Serves until the command has ended, and reports the summary. If it `must_stay`, it then serves on."""
    plan, config = launch.plan, launch.plan.config
    server = Server(config, None if config.endpoints else launch.home, launch.main)
    covers = is_agents_port if plan.is_narrow else None
    triage = Triage(lambda: config, plan.coverage, covers, "REQUESTS_CA_BUNDLE" in launch.variables)
    # A task, so that a command which ends soon need not wait for mitmproxy to load.
    serving = asyncio.create_task(_serve(launch, server, triage))
    awaited: list[asyncio.Future[Any]] = [serving, asyncio.wrap_future(must_stay)]
    await asyncio.wait(awaited, return_when=asyncio.FIRST_COMPLETED)
    if serving.done() or not must_stay.result():
        server.hurry()  # nobody is left to drain for
        serving.cancel()
        with suppress(asyncio.CancelledError):
            await serving
    summary = server.observer.summary()
    # The other hosts of an agent whose turns were seen are for its updates and telemetry.
    report([summary, *(triage.tunnels_in_words() if summary.startswith(NO_TURNS) or not plan.is_narrow else ())])
    await asyncio.wait([serving])


async def _serve(launch: Launch, server: Server, triage: Triage) -> None:
    for destination, sock in launch.ports.items():
        await server.listen(partial(_handle, server, destination), sock=sock)
    if not launch.forward_ports:
        async with server:
            tune_process()
            await asyncio.Future()
    async with with_forward_proxy(server, launch.forward_ports, launch.folder, triage, launch.own_ports) as proxy:
        await proxy.decrypter
        tune_process()
        await asyncio.Future()


async def _handle(server: Server, destination: Destination, request: web.BaseRequest) -> web.StreamResponse:
    """Serves the port of one base URL variable. One that stands in for a vendor takes only that vendor's keys."""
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
