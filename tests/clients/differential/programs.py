"""The small programs that the stand-in agent runs: `programs.py FUNCTION ARGUMENT...`, or pytest for the tests."""

import json
import sys
import threading
import warnings
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

ASKING = {"model": "m", "max_tokens": 9, "stream": True, "messages": [{"role": "user", "content": "Hi"}]}


def httpx_get(url):
    import httpx

    try:
        reply = httpx.get(url)
        print(reply.status_code, reply.text)
    except httpx.HTTPError as error:
        print(type(error).__name__, error if isinstance(error, httpx.ProxyError) else "")


def session_get(url, verify=False):
    import requests

    warnings.simplefilter("ignore")
    (session := requests.Session()).verify = verify
    reply = session.get(url)
    print(reply.status_code, reply.text)


def websocket(url):
    import asyncio

    import aiohttp

    async def talk():
        async with aiohttp.ClientSession(trust_env=True) as session, session.ws_connect(url) as socket:
            for number in range(3):
                await socket.send_str(str(number))
                print(await socket.receive_str())

    asyncio.run(talk())


def events(url):
    """The server sends each event only after this client has answered the last, so any buffering would hang."""
    import httpx

    with httpx.stream("GET", url) as reply:
        for line in filter(None, reply.iter_lines()):
            print(line)
            httpx.post(url)


def uploads(url):
    import httpx

    with httpx.Client() as client:
        bodies = b"x" * 3_000_000, iter([b"x" * 1_000_000] * 3)
        print(*(client.post(url, content=body).text for body in bodies))


def post_messages(url):
    import httpx

    for _ in range(2):
        reply = httpx.post(url, json=ASKING)
        print(reply.status_code, reply.text)


def many_gets(url):
    import requests

    with requests.Session() as session:
        print(sum(session.get(url).ok for _ in range(500)))


def download(url):
    import httpx

    with httpx.stream("GET", url, timeout=60) as reply:
        print(sum(map(len, reply.iter_raw())))


@contextmanager
def _mock(status, content_type, body):
    """Yields the URL of an LLM mock with one reply, and the list of the requests that it gets."""
    requests = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            requests.append(self.rfile.read(int(self.headers["Content-Length"])))
            self.send_response(status)
            self.send_header("Content-Type", content_type)
            self.end_headers()
            self.wfile.write(body.encode())

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/v1/chat/completions", requests
        server.shutdown()


def _passes_unchanged(status, content_type, body):
    import httpx

    with _mock(status, content_type, body) as (url, requests):
        reply = httpx.post(url, json=ASKING, timeout=60)
        assert (reply.status_code, reply.text, len(requests)) == (status, body, 1)


def _chunk(text, finish=None):
    choice = {"index": 0, "delta": {"content": text}, "finish_reason": finish}
    return f"data: {json.dumps({'id': 'c', 'object': 'chat.completion.chunk', 'choices': [choice]})}\n\n"


def test_the_application_sees_an_overload():
    _passes_unchanged(503, "application/json", '{"error": {"message": "Overloaded"}}')


def test_the_application_sees_a_cut_stream():
    _passes_unchanged(200, "text/event-stream", _chunk("Half an"))


def test_the_application_sees_think_tags():
    _passes_unchanged(200, "text/event-stream", _chunk("<think>Hmm.</think>Four.", "stop") + "data: [DONE]\n\n")


def test_the_application_sees_an_empty_reply():
    _passes_unchanged(200, "text/event-stream", _chunk("", "stop") + "data: [DONE]\n\n")


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
