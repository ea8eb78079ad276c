"""HTTPS interception, with real clients and TLS providers on loopback. `localhost` is listed; 127.0.0.1 is not."""

import asyncio
import json
import shutil
import socket
import ssl
import stat
import sys
from contextlib import suppress
from types import SimpleNamespace

import aiohttp
import psutil
import pytest
import trustme
from yarl import URL

from streamward.config.binding import intercepted_hosts, is_listed
from streamward.config.document import ConfigError
from streamward.config.load import load
from streamward.demo.provider import Provider
from streamward.demo.script import HANG, Reply, body, error, stream
from streamward.net.intercept.interceptor import intercepting
from streamward.net.intercept.request_head import url_at
from streamward.net.server import Server
from support.processes import PATIENCE, finished, gated, invoke, started, until
from support.simulation import ask, chat, payloads

needs_mitmproxy = pytest.mark.skipif(sys.version_info < (3, 12), reason="mitmproxy needs Python 3.12")
THINKING = chat.answer("<think>Hmm.</think>Four.")


def answer_in(wire):
    return "".join(choice["delta"].get("content") or "" for event in payloads(wire) for choice in event["choices"])


def post(target, data, *headers):
    text = json.dumps(data)
    return "\r\n".join(
        [f"POST {target} HTTP/1.1", "Host: h", f"Content-Length: {len(text)}", *headers, "", text]
    ).encode()


def serving(certificate):
    certificate.configure_cert(context := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER))
    return context


@pytest.fixture
async def tls(stack, tmp_path, monkeypatch):
    """A provider whose CA the user trusts."""
    authority = trustme.CA()
    authority.cert_pem.write_to_path(roots := tmp_path / "roots.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(roots))
    certificate = serving(authority.issue_cert("localhost", "127.0.0.1"))
    provider = await stack.enter_async_context(Provider(THINKING, tls=certificate))
    provider.roots, provider.listed_url = str(roots), provider.url.replace("127.0.0.1", "localhost")
    return provider


@pytest.fixture
def open_door(stack, tmp_path, tls):
    async def open_(config="", environ=None):
        (file := tmp_path / "config.yaml").write_text(f"intercept: {{port: 0, hosts: localhost}}\n{config}")
        server = Server(load(file, port=0, environ=environ or {}))
        interception = await stack.enter_async_context(intercepting(server, 0, tmp_path / "ca"))
        through = {"proxy": interception.proxy_url, "ssl": ssl.create_default_context(cafile=interception.bundle)}
        return SimpleNamespace(server=server, through=through, port=int(interception.proxy_url.rpartition(":")[2]))

    return open_


@pytest.mark.skipif(sys.version_info >= (3, 12), reason="only Python 3.11 lacks mitmproxy")
def test_on_python_3_11_interception_says_what_it_needs():
    for arguments in (["run", "--intercept", "--", "true"], ["serve", "--intercept-port", "0"]):
        result = invoke(*arguments)
        assert result.exit_code == 1 and "needs Python 3.12 or later" in result.stderr


def test_known_providers_are_listed_by_default_and_a_list_of_hosts_replaces_them():
    known = intercepted_hosts(load(upstream="https://llm.example:8443/v1"))
    listed = [("api.openai.com", 443), ("x.openai.azure.com", 443), ("llm.example", 8443)]
    unlisted = [("api.openai.com.example", 443), ("github.com", 443), ("llm.example", 443), ("localhost", 11434)]
    assert [each for each in listed + unlisted if is_listed(known, *each)] == listed
    own = load(needs_upstream=False, intercept_hosts=["https://LLM.example/v1"])
    assert intercepted_hosts(own) == ["llm.example"]


@needs_mitmproxy
async def test_python_and_curl_with_fixed_urls_get_a_mended_stream_under_run(tmp_path, tls):
    assert shutil.which("curl"), "this test needs curl"
    tls.play(error(503, "Overloaded"), THINKING, error(503, "Overloaded"), THINKING)
    (tmp_path / "script.py").write_text(f"""
import openai
client = openai.OpenAI(base_url="{tls.listed_url}", api_key="dummy", max_retries=0)
chunks = client.chat.completions.create(model="m", messages=[], stream=True)
print("".join(chunk.choices[0].delta.content or "" for chunk in chunks))
""")
    curl = f"curl -sS -H 'Authorization: Bearer dummy' -d '{json.dumps(ask())}'"
    commands = f"""set -e; '{sys.executable}' script.py
        {curl} {tls.listed_url}/chat/completions -o listed; {curl} {tls.url}/chat/completions -o unlisted
        dirname "$SSL_CERT_FILE" > ca_dir"""
    arguments = ("run", "--intercept", "--intercept-host", "localhost", "--", "sh", "-c", commands)
    status, out, err = await finished(tmp_path, *arguments, SSL_CERT_FILE=tls.roots, NO_PROXY="localhost")
    assert (status, out) == (0, "Four.\n"), err
    assert answer_in((tmp_path / "listed").read_bytes()) == "Four."
    assert (tmp_path / "unlisted").read_bytes() == b"".join(THINKING.steps)
    assert [request.headers["Authorization"] for request in tls.requests] == ["Bearer dummy"] * 5
    assert "2 mended" in err and f"give --guard-host 127.0.0.1:{tls.port}." in err
    assert (tmp_path / (tmp_path / "ca_dir").read_text().strip()).exists()


@needs_mitmproxy
async def test_serve_intercepts_with_no_upstream_keeps_its_ca_private_and_drains(tmp_path, tls, http):
    gate = asyncio.Event()
    first, rest = [chat.opening(), *chat.text("One, ")], [*chat.text("two."), *chat.ending()]
    tls.play(lambda _: Reply(gated(first, rest, gate)))
    arguments = ("serve", "--port", 0, "--intercept-port", 0, "--intercept-host", "localhost")
    async with started(tmp_path, *arguments, SSL_CERT_FILE=tls.roots) as serve:
        proxy, bundle = [(await serve.says(f"export {name}=(.*)"))[1] for name in ("HTTPS_PROXY", "SSL_CERT_FILE")]
        through = {"proxy": proxy, "ssl": ssl.create_default_context(cafile=bundle)}
        url = f"{tls.listed_url}/chat/completions"
        streams = await asyncio.gather(*(http.post(url, json=ask(), **through) for _ in range(20)))
        serve.process.terminate()
        await serve.says("Waiting for 20 open streams", on="stderr")
        gate.set()
        assert [await response.read() for response in streams] == [b"".join(first + rest)] * 20
        status, _, log = await serve.ended()
    assert (status, log) == (0, "")
    key = tmp_path / ".local/state/streamward/mitmproxy-ca.pem"
    assert stat.S_IMODE(key.stat().st_mode) == 0o600 and b"PRIVATE KEY" in key.read_bytes()


@needs_mitmproxy
async def test_a_host_that_is_not_listed_keeps_its_own_certificate(open_door, tls, http):
    door = await open_door()
    only_the_providers_ca = door.through | {"ssl": ssl.create_default_context(cafile=tls.roots)}
    response = await http.post(f"{tls.url}/chat/completions", json=ask(), **only_the_providers_ca)
    assert await response.read() == b"".join(THINKING.steps)
    with pytest.raises(aiohttp.ClientConnectorCertificateError):
        await http.post(f"{tls.listed_url}/chat/completions", json=ask(), **only_the_providers_ca)


@needs_mitmproxy
async def test_a_provider_with_a_bad_certificate_is_refused_and_gets_no_request(open_door, stack, http):
    impostor = await stack.enter_async_context(Provider(THINKING, tls=serving(trustme.CA().issue_cert("localhost"))))
    door = await open_door()
    response = await http.post(f"https://localhost:{impostor.port}/v1/chat/completions", json=ask(), **door.through)
    assert response.status == 502 and "certificate is not trusted" in await response.text()
    with pytest.raises(aiohttp.ClientConnectionError):
        await http.get(f"https://localhost:{impostor.port}/v1/models", **door.through)
    assert door.server.observer.tally.refusals["transport"] > 0
    assert impostor.requests == []


@needs_mitmproxy
async def test_a_request_goes_to_the_dialled_host_whatever_it_or_the_config_names(open_door, tls, spare, http):
    door = await open_door(f"upstreams: {{main: '{spare.url}'}}")
    tls.play(body({}))
    paths = ["/metrics", "/healthz", "/v1/models?after=a%2Fb", "/anthropic/v1/models"]
    for path in paths:
        headers = {"Host": f"127.0.0.1:{spare.port}", "x-api-key": "dummy"}
        response = await http.get(
            URL(f"https://localhost:{tls.port}{path}", encoded=True), headers=headers, **door.through
        )
        assert "x-streamward-request-id" in response.headers
    assert [(request.path, request.headers["x-api-key"]) for request in tls.requests] == [(p, "dummy") for p in paths]
    assert spare.requests == []


@needs_mitmproxy
async def test_only_the_front_door_can_use_the_engines_private_port(open_door, tls, http):
    def listening():
        return {each.laddr.port for each in psutil.Process().net_connections() if each.status == "LISTEN"}

    before = listening()
    door = await open_door()
    (private,) = listening() - before - {door.port, door.server.port}
    for port, status in ((private, 403), (door.server.port, 404), (door.port, 400)):
        headers = {} if port == door.port else {"Host": f"localhost:{tls.port}"}
        response = await http.post(f"http://127.0.0.1:{port}/v1/chat/completions", json=ask(), headers=headers)
        assert response.status == status
    assert tls.requests == []


@needs_mitmproxy
async def test_failover_from_an_intercepted_host_does_not_take_the_clients_key(open_door, tls, spare, http):
    door = await open_door(f"upstreams: {{main: '{tls.listed_url}', spare: '{spare.url}'}}\nretry: {{attempts: 1}}")
    tls.play(error(503, "Overloaded"))
    spare.play(THINKING)
    url, key = f"{tls.listed_url}/chat/completions", {"Authorization": "Bearer dummy"}
    assert answer_in(await (await http.post(url, json=ask(), headers=key, **door.through)).read()) == "Four."
    assert [each.requests[0].headers.get("Authorization") for each in (tls, spare)] == ["Bearer dummy", None]


@needs_mitmproxy
async def test_a_client_that_leaves_closes_the_upstream(open_door, tls, http):
    door = await open_door()
    tls.play(stream(chat.opening(), chat.text("Hello"), HANG))
    (await http.post(f"{tls.listed_url}/chat/completions", json=ask(), **door.through)).close()
    await asyncio.wait_for(tls.requests[0].ended.wait(), PATIENCE)
    await until(lambda: not door.server.observer.open_turns)


@needs_mitmproxy
async def test_the_access_token_is_the_proxy_password(open_door, tls, http):
    door = await open_door(environ={"STREAMWARD_TOKEN": "sesame"})
    url = f"{tls.listed_url}/chat/completions"
    for login in ("", "user:wrong@"):
        with pytest.raises(aiohttp.ClientHttpProxyError, match="407"):
            await http.post(url, json=ask(), **door.through | {"proxy": f"http://{login}127.0.0.1:{door.port}"})
    response = await http.post(url, json=ask(), **door.through | {"proxy": f"http://user:sesame@127.0.0.1:{door.port}"})
    assert answer_in(await response.read()) == "Four."
    assert "Proxy-Authorization" not in tls.requests[0].headers


@needs_mitmproxy
async def test_a_proxy_password_that_is_no_longer_needed_goes_no_further(open_door, provider, http):
    provider.play(body({}))
    await http.get(provider.url, proxy=f"http://user:sesame@127.0.0.1:{(await open_door()).port}")
    assert "Proxy-Authorization" not in provider.requests[0].headers


@needs_mitmproxy
async def test_a_refused_connect_admits_no_later_request_on_its_connection(open_door, provider):
    door = await open_door(environ={"STREAMWARD_TOKEN": "sesame"})
    provider.play(body({}))
    reader, writer = await asyncio.open_connection("127.0.0.1", door.port)
    for line in (f"CONNECT 127.0.0.1:{provider.port}", f"GET {provider.url}"):
        writer.write(f"{line} HTTP/1.1\r\nHost: h\r\n\r\n".encode())
        assert b" 407 " in await reader.readuntil(b"\r\n\r\n")
    writer.close()


@needs_mitmproxy
async def test_a_turn_for_the_proxys_own_port_is_guarded_once(open_door, provider, http):
    door = await open_door(f"upstreams: {{main: '{provider.url}'}}")
    provider.play(THINKING)
    await (
        await http.post(f"http://localhost:{door.server.port}/v1/chat/completions", json=ask(), **door.through)
    ).read()
    assert "guarded 1 turn" in door.server.observer.summary()


@needs_mitmproxy
async def test_a_drain_does_not_wait_for_an_idle_client_of_plain_http(tmp_path, provider, http):
    provider.play(THINKING)
    server = Server(load(port=0, intercept_port=0, environ={}))
    async with asyncio.timeout(PATIENCE), intercepting(server, 0, tmp_path) as interception:
        await (await http.post(f"{provider.url}/chat/completions", json=ask(), proxy=interception.proxy_url)).read()


@needs_mitmproxy
async def test_turns_in_plain_http_are_guarded_and_each_goes_to_the_server_that_it_names(open_door, provider, spare):
    door = await open_door()
    reader, writer = await asyncio.open_connection("127.0.0.1", door.port)
    for upstream in (provider, spare, provider):  # on one connection, as clients do with a proxy
        upstream.play(error(503, "Overloaded"), body(chat.completion("Hi")))
        writer.write(post(f"{upstream.url}/chat/completions", ask() | {"stream": False}, f"X-Key: {upstream.port}"))
        assert b"200 OK" in await reader.readuntil(b'"total_tokens"')
        assert [request.headers["X-Key"] for request in upstream.requests] == [str(upstream.port)] * 2
    writer.close()


@needs_mitmproxy
async def test_another_host_may_use_the_proxys_own_port_number(open_door, http):
    async def greet(reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        writer.write(b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nHi")
        writer.close()

    door = await open_door()
    async with await asyncio.start_server(greet, "127.0.0.2", door.port):
        assert await (await http.get(f"http://127.0.0.2:{door.port}/", proxy=door.through["proxy"])).text() == "Hi"
    itself = await http.get(f"http://localhost:{door.port}/", proxy=door.through["proxy"])
    assert (itself.status, "not a base URL" in await itself.text()) == (400, True)


@needs_mitmproxy
async def test_a_turn_in_plain_http_is_guarded_inside_a_tunnel_too(open_door, provider):
    door = await open_door()
    provider.play(THINKING)
    reader, writer = await asyncio.open_connection("127.0.0.1", door.port)
    writer.write(b"CONNECT 127.0.0.1:%d HTTP/1.1\r\n\r\n" % provider.port)
    await reader.readuntil(b"\r\n\r\n")
    writer.write(post("/v1/chat/completions", ask()))
    assert b"reasoning_content" in await reader.readuntil(b"[DONE]")
    writer.close()


@needs_mitmproxy
@pytest.mark.parametrize(
    ("method", "path", "data"),
    [("POST", "/api/messages", b'{"text": "Hi"}'), ("POST", "/survey/responses", b"a=1"), ("GET", "/metrics", None)],
)
async def test_a_dev_server_hears_and_answers_as_it_would_directly(open_door, provider, http, method, path, data):
    door = await open_door()
    provider.play(body(b"Not now", 503, access_control_allow_origin="*"))
    url, headers = f"http://127.0.0.1:{provider.port}{path}", {"Origin": "http://app.example", "Host": "app.example"}
    replies = [
        await http.request(method, url, data=data, headers=headers, proxy=p) for p in (None, door.through["proxy"])
    ]
    direct, proxied = [(reply.status, dict(reply.headers) | {"Date": ""}, await reply.read()) for reply in replies]
    assert proxied == direct
    direct, proxied = [(request.path, dict(request.headers), request.body) for request in provider.requests]
    assert proxied == direct


@needs_mitmproxy
async def test_a_server_that_is_down_is_a_failed_connection_and_no_error_page(open_door, http):
    door = await open_door()
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        with pytest.raises(aiohttp.ClientConnectionError):
            await http.get(f"http://127.0.0.1:{closed.getsockname()[1]}/", **door.through)


@needs_mitmproxy
async def test_a_client_that_refuses_the_ca_is_tunnelled_from_then_on_and_others_stay_guarded(
    open_door, tls, http, caplog
):
    door, url = await open_door(), f"{tls.listed_url}/chat/completions"
    (own_store := ssl.create_default_context(cafile=tls.roots)).set_ciphers("ECDHE+AESGCM")
    with pytest.raises(aiohttp.ClientConnectorCertificateError):
        await http.post(url, json=ask(), **door.through | {"ssl": own_store})
    await until(lambda: f"refused streamward's CA for localhost:{tls.port}" in caplog.text)
    response = await http.post(url, json=ask(), **door.through | {"ssl": own_store})
    assert await response.read() == b"".join(THINKING.steps)
    assert answer_in(await (await http.post(url, json=ask(), **door.through)).read()) == "Four."


@needs_mitmproxy
async def test_a_stream_from_a_host_that_is_not_decrypted_is_told_of_at_once_and_a_download_is_not(
    open_door, tls, http, caplog
):
    door = await open_door()
    tls.play(body(b"x" * 2_000_000), stream(*([event, 0.01] for event in chat.text("Four, " * 40))))
    await (await http.get(tls.url, **door.through)).read()
    assert "unguarded" not in caplog.text
    await (await http.post(f"{tls.url}/chat/completions", json=ask(), **door.through)).read()
    assert caplog.text.count(f"give --intercept-host 127.0.0.1:{tls.port}") == 1


@needs_mitmproxy
async def test_a_ca_that_mitmproxy_made_for_an_earlier_release_still_serves(open_door, tls, http, tmp_path):
    from mitmproxy.certs import CertStore

    CertStore.create_store(tmp_path / "ca", "mitmproxy", 2048)
    as_then = {"ssl": ssl.create_default_context(cafile=tmp_path / "ca/mitmproxy-ca-cert.pem")}
    door = await open_door()
    response = await http.post(f"{tls.listed_url}/chat/completions", json=ask(), **door.through | as_then)
    assert answer_in(await response.read()) == "Four."


@needs_mitmproxy
async def test_a_damaged_ca_is_named_with_the_fix(open_door, tmp_path):
    (tmp_path / "ca").mkdir()
    (tmp_path / "ca/mitmproxy-ca.pem").write_text("half a key")
    with pytest.raises(ConfigError, match=r"damaged\. Empty that folder"):
        await open_door()


@needs_mitmproxy
async def test_a_mitmproxy_of_another_major_version_is_refused(open_door, monkeypatch):
    monkeypatch.setattr("mitmproxy.version.VERSION", "13.0.0")
    monkeypatch.delitem(sys.modules, "streamward.net.intercept.mitmproxy_compat", raising=False)
    with pytest.raises(ConfigError, match=r"its version is 13\.0\.0\. Run: pip install"):
        await open_door()


@needs_mitmproxy
async def test_plain_http_leaves_by_the_users_own_proxy_with_no_connect(open_door, provider, http, monkeypatch):
    provider.play(body({}))
    monkeypatch.setenv("HTTP_PROXY", f"http://me:pw@127.0.0.1:{provider.port}")
    await http.get("http://localhost:9/page?a=1", **(await open_door()).through)
    (request,) = provider.requests
    assert (request.path, request.headers["Proxy-Authorization"]) == ("http://localhost:9/page?a=1", "Basic bWU6cHc=")


@needs_mitmproxy
async def test_tunnels_and_guarded_requests_both_leave_by_the_users_own_proxy(open_door, tls, http, monkeypatch):
    heads = []

    async def carry(reader, writer):
        with suppress(OSError):
            while data := await reader.read(65536):
                writer.write(data)
        writer.close()

    async def outbound(reader, writer):
        heads.append((await reader.readuntil(b"\r\n\r\n")).decode())
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", tls.port)
        writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
        await asyncio.gather(carry(reader, far_writer), carry(far_reader, writer))

    listener = await asyncio.start_server(outbound, "127.0.0.1", 0)
    monkeypatch.setenv("HTTPS_PROXY", f"http://me:pw@127.0.0.1:{listener.sockets[0].getsockname()[1]}")
    door = await open_door()
    for url, expected in ((tls.url, "<think>Hmm.</think>Four."), (tls.listed_url, "Four.")):
        response = await http.post(f"{url}/chat/completions", json=ask(), **door.through)
        assert answer_in(await response.read()) == expected
    listener.close()
    assert [head.split()[1] for head in heads] == [f"127.0.0.1:{tls.port}", f"localhost:{tls.port}"]
    assert all("Basic bWU6cHc=" in head for head in heads)


@needs_mitmproxy
async def test_an_unnamed_messages_route_is_guarded_only_once_its_reply_has_shown_a_models_api(
    open_door, provider, http
):
    proxy, own_format = (await open_door()).through["proxy"], b'data: {"type": "message_start", "row": 1}\n\n'
    reply = {"type": "message", "content": [{"type": "text", "text": "Hi"}], "stop_reason": "end_turn"}

    async def posted(path, *replies):
        provider.play(*replies)
        response = await http.post(provider.url + path, json=ask() | {"stream": False}, proxy=proxy)
        return response.status, await response.read(), len(provider.requests)

    assert (await posted("/messages", body(reply)))[::2] == (200, 1)
    assert (await posted("/messages", error(503, "Overloaded"), body(reply)))[::2] == (200, 2)
    for _ in range(2):
        assert await posted("/threads/1/messages", stream(own_format)) == (200, own_format, 1)


@needs_mitmproxy
async def test_requests_of_every_framing_are_relayed_byte_for_byte_on_one_connection(open_door):
    heard, port = bytearray(), (await open_door()).port
    requests = [
        b"POST %b/a?b=%%2F HTTP/1.1\r\nhOsT:  x\r\nTransfer-Encoding: chunked\r\n\r\n2;x\r\n\r\n\r\n0\r\nA: b\r\n\r\n",
        b"PUT %b/ HTTP/1.1\r\nContent-Length: 22\r\n\r\nGET http://a/ HTTP/1.1",
        b"GET %b/refused HTTP/1.1\r\nUpgrade: h2c\r\n\r\n",
        b"GET %b/socket HTTP/1.1\r\nUpgrade: websocket\r\n\r\n",
    ]
    statuses = b"200", b"200", b"200", b"101"

    async def serve(reader, writer):
        for request, status in zip(requests, statuses, strict=True):
            heard.extend(await reader.readexactly(len(request % b"")))
            writer.write(b"HTTP/1.1 %b OK\r\n\r\n" % status)
        writer.write(await reader.read())  # until the client has closed its side
        writer.close()

    async with await asyncio.start_server(serve, "127.0.0.1", 0) as server, asyncio.timeout(PATIENCE):
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        for request, status in zip(requests, statuses, strict=True):
            writer.write(request % (b"http://127.0.0.1:%d" % server.sockets[0].getsockname()[1]))
            assert status in await reader.readuntil(b"\r\n\r\n")
        writer.write(b"\x81no HTTP")
        writer.write_eof()
        assert await reader.read() == b"\x81no HTTP"
        writer.close()
    assert heard == b"".join(request % b"" for request in requests)


@pytest.mark.parametrize(
    ("authority", "netloc"),
    [
        ("[::1]:8000", "[::1]:8000"),
        ("::1:8000", "[::1]:8000"),
        ("[::1]", "[::1]"),
        ("::1", "[::1]"),
        ("[fe80::1:2]", "[fe80::1:2]"),
        ("me:pw@Dev.Example:80", "dev.example"),
        ("a.example#.b.example", "malformed.invalid"),
        ("a.example:99999", "malformed.invalid"),
    ],
)
def test_an_address_is_read_as_clients_write_it(authority, netloc):
    assert url_at("http", authority).netloc == netloc


@needs_mitmproxy
@pytest.mark.parametrize("status", [403, 407])
async def test_the_refusal_of_the_users_own_proxy_reaches_the_client(open_door, http, monkeypatch, status):
    async def refuse(reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        writer.write(b"HTTP/1.1 %d Policy\r\nContent-Length: 0\r\n\r\n" % status)
        writer.close()

    async with await asyncio.start_server(refuse, "127.0.0.1", 0) as corporate:
        monkeypatch.setenv("HTTPS_PROXY", f"http://127.0.0.1:{corporate.sockets[0].getsockname()[1]}")
        with pytest.raises(aiohttp.ClientHttpProxyError, match=f"{status}.*Policy"):
            await http.get("https://127.0.0.1:9/", **(await open_door()).through)


@needs_mitmproxy
async def test_a_request_that_is_no_turn_fails_as_its_own_when_a_decrypted_host_is_down(open_door, http):
    door = await open_door()
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"https://localhost:{closed.getsockname()[1]}"
        with pytest.raises(aiohttp.ClientConnectionError):
            await http.get(f"{url}/backend-api/models", **door.through)
    assert door.server.observer.summary() == "streamward saw no LLM turns."


@needs_mitmproxy
async def test_requests_which_would_refuse_the_ca_loses_no_request_under_run(tmp_path, tls):
    tls.play(body(b"its own"))
    script = f"import requests; print(requests.get('{tls.listed_url}', verify='{tls.roots}').text)"
    status, out, err = await finished(tmp_path, "run", "--guard-host", "localhost", sys.executable, "-c", script)
    assert (status, out) == (0, "its own\n") and "To guard it, set REQUESTS_CA_BUNDLE" in err
