"""The bare relay, the least that a Python proxy which reads its traffic can do: python relay.py PORT UPSTREAM"""

import asyncio
import sys

import aiohttp
import uvloop
from aiohttp import web
from jiter import from_json


async def serve(port: int, upstream: str) -> None:
    session = aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0), timeout=aiohttp.ClientTimeout())

    async def relay(request: web.BaseRequest) -> web.StreamResponse:
        body = await request.content.read()
        streamed = from_json(body).get("stream")
        headers = {name: request.headers[name] for name in ("Authorization", "Content-Type")}
        async with session.post(upstream + request.path.removeprefix("/v1"), data=body, headers=headers) as reply:
            if not streamed:
                from_json(body := await reply.read())
                return web.Response(body=body, status=reply.status, content_type=reply.content_type)
            response = web.StreamResponse(status=reply.status, headers={"Content-Type": reply.content_type})
            await response.prepare(request)
            rest = b""
            async for chunk in reply.content.iter_any():
                *events, rest = (rest + chunk).split(b"\n\n")
                for event in events:
                    if event != b"data: [DONE]":
                        from_json(event[6:])
                await response.write(chunk)
            return response

    runner = web.ServerRunner(web.Server(relay, handler_cancellation=True, access_log=None))
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", port, backlog=4096).start()
    await asyncio.Future()


if __name__ == "__main__":
    uvloop.run(serve(int(sys.argv[1]), sys.argv[2]))
