"""Reaching an upstream: certificates, outbound proxies, HTTP/2, and what is said when it cannot be reached."""

import asyncio
import base64
import socket
import ssl
from datetime import datetime

import h2.config
import h2.connection
import h2.events
import pytest
import trustme
from multidict import CIMultiDict

from streamward.config.document import ConfigError
from streamward.config.load import load
from streamward.demo.provider import Provider
from streamward.net.aiohttp_transport import AiohttpTransport
from support.raw_http import (
    CHUNKED_200,
    EITHER_TRANSPORT,
    at,
    chunked,
    listening,
    read_request,
    refusing_port,
    replying,
    splice,
)
from support.sdk_calls import PATIENCE, QUESTION, chat, listen, listen_to_failure, until

CA = trustme.CA()
CA_VARIABLES = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "NODE_EXTRA_CA_CERTS")


def serving_as(name="127.0.0.1", **validity):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    CA.issue_cert(name, **validity).configure_cert(context)
    return context


@pytest.fixture(autouse=True)
def ca_file(tmp_path, monkeypatch):
    for variable in CA_VARIABLES:
        monkeypatch.delenv(variable, raising=False)
    CA.cert_pem.write_to_path(file := str(tmp_path / "ca.pem"))
    return file


@pytest.fixture
async def secure(stack):
    return await stack.enter_async_context(Provider(chat.answer("Hi."), tls=serving_as()))


@pytest.fixture
def complaint(start_sdk):
    async def ask(upstreams, **settings):
        return (await listen_to_failure(await start_sdk(upstreams=upstreams, retry={"attempts": 1}, **settings))).error

    return ask


@pytest.fixture
def outbound(stack, provider, secure):
    """Starts a proxy of a kind. It leads only to this test's own providers, and notes what it was asked."""
    asked, ports = [], {provider.port, secure.port}
    provider.play(chat.answer("Hi."))

    async def as_http(reader, writer):
        asked.append(request := await read_request(reader))
        (port,) = [port for port in ports if b":%d" % port in request.split()[1]]
        if tunnel := request.startswith(b"CONNECT"):
            writer.write(b"HTTP/1.1 200 Connected\r\n\r\n")
        await splice(reader, writer, port, b"" if tunnel else request)

    async def as_socks(reader, writer):
        await reader.readexactly((await reader.readexactly(2))[1])
        writer.write(b"\x05\x00")
        asked.append(request := await reader.readexactly(10))
        (port,) = ports & {int.from_bytes(request[-2:])}
        writer.write(b"\x05\x00\x00\x01" + bytes(6))
        await splice(reader, writer, port)

    async def start(kind):
        port = await stack.enter_async_context(listening({"http": as_http, "socks5": as_socks}[kind]))
        return f"127.0.0.1:{port}", asked

    return start


@pytest.mark.parametrize("variable", CA_VARIABLES)
async def test_a_ca_named_in_the_environment_is_trusted(start_sdk, secure, ca_file, monkeypatch, variable):
    monkeypatch.setenv(variable, ca_file)
    assert (await listen(await start_sdk(upstreams=at(secure.port, "https")))).text == "Hi."


@EITHER_TRANSPORT
async def test_a_private_ca_is_trusted_only_when_it_is_named(start_sdk, secure, ca_file, http2):
    error = (await listen_to_failure(await start_sdk(upstreams=at(secure.port, "https", http2=http2)))).error
    assert "certificate is not trusted" in error.message and "upstreams.main.ca_file" in error.message
    assert (error.response.headers["x-should-retry"], secure.requests) == ("false", [])
    sdk = await start_sdk(upstreams=at(secure.port, "https", http2=http2, ca_file=ca_file))
    assert (await listen(sdk)).text == "Hi."


@pytest.mark.parametrize(
    ("certificate", "why"), [({"name": "other.example"}, "mismatch"), ({"not_after": datetime(2001, 1, 1)}, "expired")]
)
async def test_a_bad_certificate_is_refused_with_its_fault(complaint, stack, ca_file, certificate, why):
    upstream = await stack.enter_async_context(Provider(chat.answer("Hi."), tls=serving_as(**certificate)))
    assert why in (await complaint(at(upstream.port, "https", ca_file=ca_file))).message
    assert not upstream.requests


@pytest.mark.parametrize(("name", "why"), [("missing.pem", "cannot be read"), ("config.yaml", "no PEM certificate")])
async def test_a_ca_file_that_cannot_be_used_is_named_at_the_start(
    start_proxy, secure, tmp_path, monkeypatch, name, why
):
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / name))
    with pytest.raises(ConfigError, match=f"SSL_CERT_FILE: .*{name} .*{why}"):
        await start_proxy(upstreams=at(secure.port, "https"))


@EITHER_TRANSPORT
async def test_an_upstream_that_is_down_is_named_with_the_likely_fix(complaint, stack, http, start_proxy, http2):
    upstreams = at(port := stack.enter_context(refusing_port()), http2=http2)
    error = await complaint(upstreams)
    assert (error.status_code, error.code) == (502, "transport")
    assert f"127.0.0.1:{port}: the connection was refused" in error.message and "--upstream" in error.message
    unguarded = await http.get((await start_proxy(upstreams=upstreams)).base_url + "/models")
    assert (unguarded.status, (await unguarded.json())["error"]["message"]) == (502, error.body["message"])


async def test_a_name_that_does_not_resolve_is_said_to(complaint, provider, monkeypatch):
    async def unknown(*_, **__):
        raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")

    monkeypatch.setattr("aiohttp.DefaultResolver.resolve", unknown)
    assert "does not resolve" in (await complaint({"main": f"localhost:{provider.port}"})).message


@EITHER_TRANSPORT
async def test_https_to_a_plain_server_suggests_http(complaint, provider, http2):
    assert "write http://" in (await complaint(at(provider.port, "https", http2=http2))).message


@pytest.mark.parametrize("silent", ["upstream", "http", "socks5"])
async def test_a_handshake_that_is_never_answered_times_out(complaint, stack, monkeypatch, silent):
    port = await stack.enter_async_context(listening(lambda reader, _: reader.read()))
    if silent != "upstream":
        monkeypatch.setenv("HTTPS_PROXY", f"{silent}://127.0.0.1:{port}")
    error = await complaint(at(port, "https"), timeouts={"connect": 0.05})
    assert error.status_code == 504 and "connection timed out" in error.message


@pytest.mark.parametrize("variable", ["http_proxy", "HTTP_PROXY", "ALL_PROXY"])
async def test_plain_http_goes_through_the_outbound_proxy(start_sdk, provider, outbound, monkeypatch, variable):
    address, asked = await outbound("http")
    monkeypatch.setenv(variable, address)
    assert (await listen(await start_sdk())).text == "Hi."
    assert asked[0].startswith(f"POST {provider.url}/chat/completions ".encode())


@EITHER_TRANSPORT
async def test_https_is_tunnelled_and_each_side_sees_only_its_own_secret(
    start_sdk, secure, outbound, ca_file, monkeypatch, http2
):
    address, asked = await outbound("http")
    monkeypatch.setenv("HTTPS_PROXY", f"http://me:p%40ss@{address}")
    sdk = await start_sdk(upstreams=at(secure.port, "https", ca_file=ca_file, http2=http2))
    assert (await listen(sdk)).text == "Hi."
    assert asked[0].startswith(b"CONNECT") and base64.b64encode(b"me:p@ss") in asked[0]
    assert b"client-key" not in asked[0] and "Proxy-Authorization" not in secure.requests[0].headers


@pytest.mark.parametrize("scheme", ["http", "https"])
async def test_a_socks_proxy_is_used(start_sdk, provider, secure, outbound, ca_file, monkeypatch, scheme):
    address, asked = await outbound("socks5")
    monkeypatch.setenv("ALL_PROXY", f"socks5://{address}")
    sdk = await start_sdk(upstreams=at((secure if scheme == "https" else provider).port, scheme, ca_file=ca_file))
    assert ((await listen(sdk)).text, len(asked)) == ("Hi.", 1)


@pytest.mark.parametrize("exempt", ["127.0.0.1", "a.example, 127.0.0.1:{}", "*"])
async def test_no_proxy_exempts_an_upstream(start_sdk, provider, outbound, monkeypatch, exempt):
    address, asked = await outbound("http")
    monkeypatch.setenv("HTTP_PROXY", address)
    monkeypatch.setenv("NO_PROXY", exempt.format(provider.port))
    assert ((await listen(await start_sdk())).text, asked) == ("Hi.", [])


@pytest.mark.parametrize("kind", ["http", "socks5"])
@pytest.mark.parametrize("fault", ["down", "refuses"])
async def test_a_failing_outbound_proxy_is_blamed_without_its_password(
    complaint, secure, stack, monkeypatch, kind, fault
):
    async def refuse(reader, writer):
        await reader.read(1000)
        writer.write(b"HTTP/1.1 407 Who are you\r\nContent-Length: 0\r\n\r\n")

    port = (
        stack.enter_context(refusing_port()) if fault == "down" else await stack.enter_async_context(listening(refuse))
    )
    monkeypatch.setenv("HTTPS_PROXY", f"{kind}://me:hunter2@127.0.0.1:{port}")
    message = (await complaint(at(secure.port, "https"))).message
    assert "outbound proxy failed" in message and "hunter2" not in message


@pytest.mark.parametrize("value", ["socks4://me:hunter2@127.0.0.1:1", "http://me:hunter2@127.0.0.1:port", "http://"])
async def test_an_unusable_proxy_variable_is_named_at_the_start(start_proxy, monkeypatch, value):
    monkeypatch.setenv("ALL_PROXY", value)
    with pytest.raises(ConfigError, match="ALL_PROXY is not") as raised:
        await start_proxy()
    assert "hunter2" not in str(raised.value)


@EITHER_TRANSPORT
async def test_a_server_that_does_not_speak_http_gives_an_error(complaint, stack, http2):
    port = await stack.enter_async_context(listening(replying(b"-ERR unknown command\r\n\r\n")))
    assert (await complaint(at(port, http2=http2))).code == "transport"


@pytest.mark.parametrize(("size", "count"), [(2, 5_000), (200, 700), (200, 1_500), (200, 2_500)])
async def test_a_reply_that_is_unread_when_its_tls_connection_closes_is_still_whole(stack, size, count):
    pieces, closed = [b"x" * size] * count, asyncio.Event()

    async def talk(reader, writer):
        await replying(CHUNKED_200 + chunked(*pieces, b""))(reader, writer)
        writer.close()
        closed.set()

    port = await stack.enter_async_context(listening(talk, serving_as()))
    CA.configure_trust(trusting := ssl.create_default_context())
    transport = AiohttpTransport(load(upstream=(url := f"https://127.0.0.1:{port}/")).endpoints[0], trusting, None)
    stack.push_async_callback(transport.close)
    reply, body = await transport.send("GET", url, CIMultiDict(), b"", 10), bytearray()
    await until(closed.is_set)
    await asyncio.sleep(0.05)
    async with asyncio.timeout(PATIENCE):
        assert await reply.feed_to(lambda chunk: not body.extend(chunk))
    assert len(body) == size * count


class Http2Provider:
    """Speaks nothing else. It leaves a reply open if the request names the model `endless`."""

    def __init__(self):
        self.connections, self.stopped = 0, asyncio.Event()

    async def talk(self, reader, writer):
        self.connections += 1
        link = h2.connection.H2Connection(h2.config.H2Configuration(client_side=False))
        link.initiate_connection()
        try:
            while received := await reader.read(1 << 16):
                for event in link.receive_data(received):
                    if isinstance(event, h2.events.DataReceived) and event.data:
                        endless, events = b"endless" in event.data, chat.answer("Hi.").steps
                        link.send_headers(event.stream_id, [(":status", "200")])
                        link.send_data(event.stream_id, b"".join(events[: 2 if endless else None]), not endless)
                    elif isinstance(event, h2.events.StreamReset):
                        self.stopped.set()
                writer.write(link.data_to_send())
        finally:
            self.stopped.set()


async def test_http2_is_spoken_on_a_kept_connection_and_stopped_when_the_client_leaves(start_sdk, stack, ca_file):
    upstream, tls = Http2Provider(), serving_as()
    tls.set_alpn_protocols(["h2"])
    port = await stack.enter_async_context(listening(upstream.talk, tls))
    sdk = await start_sdk(upstreams=at(port, "https", ca_file=ca_file, http2=True))
    assert [(await listen(sdk)).text for _ in range(4)] == ["Hi."] * 4
    assert upstream.connections < 4
    async with await sdk.chat.completions.create(**QUESTION | {"model": "endless"}, stream=True):
        assert not upstream.stopped.is_set()
    await until(upstream.stopped.is_set)
