"""`streamward run`: where each key goes, and that the command cannot tell that it has a parent."""

import asyncio
import os
import pty
import re
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from streamward.config.binding import base_at, bound_for
from streamward.config.load import load
from streamward.config.upstreams import base_url
from streamward.demo.script import body, error
from support.processes import PATIENCE, STREAMWARD, environment, finished, has_ended, started, until
from support.simulation import chat

needs_mitmproxy = pytest.mark.skipif(sys.version_info < (3, 12), reason="mitmproxy needs Python 3.12")
POST = """
import json, os, sys, urllib.request
def send(variable, path, key, data=None):
    request = urllib.request.Request(os.environ[variable] + path, data and json.dumps(data).encode(), key)
    return urllib.request.urlopen(request).read().decode()
asking = {"model": "m", "max_tokens": 9, "messages": [{"role": "user", "content": "Hi"}]}
"""


def loopback(provider):
    return {"OPENAI_BASE_URL": provider.url, "ANTHROPIC_BASE_URL": provider.url.removesuffix("/v1")}


async def test_an_unmodified_sdk_script_gets_a_mended_stream_and_its_status_is_kept(tmp_path, provider):
    provider.play(error(503, "Overloaded"), chat.answer("<think>Hmm.</think>Four."))
    script = """
import openai
chunks = openai.OpenAI(max_retries=0).chat.completions.create(model="m", messages=[], stream=True)
print("".join(chunk.choices[0].delta.content or "" for chunk in chunks))
raise SystemExit(7)
"""
    variables = loopback(provider) | {"OPENAI_API_KEY": "dummy", "STREAMWARD_TOKEN": "unknown-to-the-child"}
    status, out, err = await finished(tmp_path, "run", "--", sys.executable, "-c", script, **variables)
    assert (status, out) == (7, "Four.\n")
    assert "1 mended" in err


async def test_each_key_goes_only_where_it_would_have_gone(tmp_path, provider, spare):
    provider.play(body(chat.completion("Hi")))
    spare.play(body({"type": "message", "content": [{"type": "text", "text": "Hi"}], "stop_reason": "end_turn"}))
    script = f"""{POST}
openai, anthropic = {{"Authorization": "Bearer o-key"}}, {{"x-api-key": "a-key", "anthropic-version": "2023-06-01"}}
send("OPENAI_BASE_URL", "/chat/completions", openai, asking)
send("OPENAI_API_BASE", "/models", openai)
send("ANTHROPIC_BASE_URL", "/v1/messages", anthropic, asking)
send("ANTHROPIC_BASE_URL", "/v1/models", anthropic)
print(os.environ["OPENAI_BASE_URL"], os.environ["ANTHROPIC_BASE_URL"])
"""
    variables = dict.fromkeys(("OPENAI_BASE_URL", "OPENAI_API_BASE"), provider.url)
    variables["ANTHROPIC_BASE_URL"] = spare.url.replace("/v1", "/anthropic/")
    status, out, _ = await finished(tmp_path, "run", sys.executable, "-c", script, **variables)

    def seen(upstream):
        return [(r.path, r.headers.get("Authorization"), r.headers.get("x-api-key")) for r in upstream.requests]

    assert status == 0 and f":{provider.port}/" not in out and f":{spare.port}/" not in out
    assert seen(provider) == [("/v1/chat/completions", "Bearer o-key", None), ("/v1/models", "Bearer o-key", None)]
    assert seen(spare) == [("/anthropic/v1/messages", None, "a-key"), ("/anthropic/v1/models", None, "a-key")]


@needs_mitmproxy
async def test_a_url_and_key_that_the_command_keeps_for_itself_reach_that_vendor_guarded(tmp_path, provider):
    """As in aider and Qwen Code, OPENAI_BASE_URL would outrank the command's own setting."""
    provider.play(error(503, "Overloaded"), body(chat.completion("Hi")))
    script = f"""{POST}
assert not {{"OPENAI_BASE_URL", "OPENAI_API_BASE", "ANTHROPIC_BASE_URL"}} & set(os.environ)
os.environ["OPENAI_BASE_URL"] = sys.argv[1]
send("OPENAI_BASE_URL", "/chat/completions", {{"Authorization": "Bearer vendor-key"}}, asking)
"""
    variables = {"OPENAI_API_KEY": "sk-proj-dummy", "NO_PROXY": "localhost,127.0.0.1"}
    status, _, err = await finished(tmp_path, "run", sys.executable, "-c", script, provider.url, **variables)
    assert status == 0 and "1 mended" in err
    assert [request.headers["Authorization"] for request in provider.requests] == ["Bearer vendor-key"] * 2


async def test_standing_in_for_a_default_url_refuses_any_key_but_the_vendors(tmp_path, provider):
    """The provider is the outbound proxy here, so it sees each request that would have left."""
    provider.play(error(403, "No way out"))
    script = f"""{POST}
for key in {{"Authorization": "Bearer vendor-key"}}, {{}}, {{"Authorization": "Bearer sk-proj-dummy"}}:
    try:
        send("OPENAI_BASE_URL", "/models", key)
    except urllib.error.HTTPError as refusal:
        print(refusal.code, "--upstream URL` or OPENAI_BASE_URL" in refusal.read().decode())
"""
    variables = {"OPENAI_API_KEY": "sk-proj-dummy", "HTTPS_PROXY": provider.url.removesuffix("/v1")}
    _, out, _ = await finished(tmp_path, "run", "--no-intercept", sys.executable, "-c", script, **variables)
    assert out.splitlines() == ["400 True", "400 True", "502 False"]
    assert [request.method for request in provider.requests] == ["CONNECT"]


@pytest.mark.parametrize("version", ["", "/v1"])
async def test_a_named_upstream_gets_v1_messages_whether_or_not_the_sdk_adds_v1(tmp_path, provider, version):
    """Anthropic's SDKs add it, and the AI SDK, which opencode uses, does not."""
    provider.play(body({"type": "message", "content": [{"type": "text", "text": "Hi"}], "stop_reason": "end_turn"}))
    script = f"""{POST}
for path in "/messages", "/v1/messages":
    send("ANTHROPIC_BASE_URL", path, {{"anthropic-version": "2023-06-01"}}, asking)
"""
    upstream = provider.url.removesuffix("/v1") + version
    await finished(tmp_path, "run", "--no-intercept", "--upstream", upstream, sys.executable, "-c", script)
    assert [request.path for request in provider.requests] == ["/v1/messages"] * 2


async def test_the_start_says_what_is_guarded_what_is_not_and_where_the_status_page_is(tmp_path, provider, http):
    (tmp_path / ".claude").mkdir()
    (tmp_path / ".claude/settings.json").write_text('{"env": {"ANTHROPIC_BASE_URL": "https://llm.example"}}')
    command = sys.executable, "-c", "import time; time.sleep(60)", "claude"
    async with started(tmp_path, "run", "--no-intercept", *command, OPENAI_BASE_URL=f"{provider.url}?key=k") as run:
        await run.says(rf"^streamward guards {provider.url} \(OPENAI_BASE_URL\)", on="stderr")
        await run.says(r"Not guarded: https://llm.example .*\.claude/settings.json", on="stderr")
        assert (await http.get((await run.says(r"Status: (\S+)", on="stderr"))[1])).status == 200


@needs_mitmproxy
async def test_an_api_that_is_not_guarded_is_told_of_while_the_command_runs(tmp_path, provider):
    provider.play(body({"done": True}))
    script = f"""{POST}
send("OLLAMA_HOST", "/v1/completions", {{}}, asking)
import time; time.sleep(60)
"""
    arguments = "run", "--log-file", "incidents", sys.executable, "-c", script
    async with started(tmp_path, *arguments, OLLAMA_HOST=provider.url.removesuffix("/v1")) as run:
        await run.says("^streamward: .*Use /chat/completions instead", on="stderr")


async def test_a_proxy_that_cannot_start_ends_the_command_and_says_why(tmp_path):
    arguments = "run", "--no-intercept", "--upstream", "https://127.0.0.1:9/v1", "sleep", "60"
    status, _, err = await finished(tmp_path, *arguments, SSL_CERT_FILE=str(tmp_path / "missing.pem"))
    assert status == 1 and "missing.pem cannot be read" in err


async def test_a_port_in_use_is_refused_with_the_one_way_to_choose_another(tmp_path, provider):
    status, _, err = await finished(tmp_path, "run", "--port", provider.port, "true")
    assert status == 1 and err.endswith("choose another with --port.\n")


def test_the_command_starts_before_the_slow_libraries_are_imported():
    script = "import sys, streamward.cli.run; print(*{'aiohttp', 'httpx', 'mitmproxy'} & set(sys.modules), end='')"
    assert subprocess.check_output([sys.executable, "-c", script]) == b""


@pytest.mark.parametrize(
    ("dialled", "path", "expected"),
    [
        (
            "https://a.example",
            "/v1/chat/completions",
            [("https://a.example/v1", True, None), ("https://b.example/v1", False, "b")],
        ),
        ("https://a.example:443", "/beta/chat/completions", [("https://a.example:443", True, None)]),
        ("https://b.example", "/v1/chat/completions", [("https://b.example/v1", True, None)]),
        ("https://c.example", "/v1/chat/completions", [("https://c.example", True, None)]),
    ],
)
def test_a_client_bound_elsewhere_keeps_the_routes_settings_but_never_its_first_upstream(
    tmp_path, dialled, path, expected
):
    (file := tmp_path / "config.yaml").write_text("""
upstreams: {a: a.example/v1, b: {url: b.example/v1, api_key_env: B_KEY}}
routes: [{model: m, to: [a, b], timeouts: {idle: 7}}]
""")
    config = load(file, environ={"B_KEY": "b"})
    plan = bound_for(config, base_at(config, base_url(dialled), path)).plan("m")
    endpoints = [target.endpoint for target in plan.targets]
    assert [(each.url.geturl(), each.takes_client_key, each.key) for each in endpoints] == expected
    assert plan.policy.timeouts.idle == 7


async def test_signals_reach_the_command_and_its_death_by_one_is_the_exit_status(tmp_path, provider):
    script = """
import signal
signal.pthread_sigmask(signal.SIG_BLOCK, awaited := [signal.SIGINT, signal.SIGHUP])
print("ready", flush=True)
while True:
    print("got", int(signal.sigwait(awaited)), flush=True)
"""
    async with started(tmp_path, "run", "--", sys.executable, "-c", script, **loopback(provider)) as run:
        await run.says("ready")
        for number in (signal.SIGINT, signal.SIGHUP):
            run.process.send_signal(number)
            await run.says(f"got {number:d}")
        run.process.terminate()
        assert (await run.ended())[0] == 128 + signal.SIGTERM


async def test_a_command_that_does_not_exist_exits_as_it_would_in_a_shell(tmp_path, provider):
    status, _, err = await finished(tmp_path, "run", "--", "no-such-command", **loopback(provider))
    assert status == 127 and "cannot run no-such-command" in err


async def test_on_a_terminal_the_command_has_the_screen_and_the_keyboard_to_itself(tmp_path, provider):
    provider.play(error(503, "Overloaded"), body(chat.completion("Hi")))
    script = f"""{POST}
import signal
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
print("<screen>", all(map(os.isatty, range(3))), flush=True)
signal.sigwait([signal.SIGINT])
send("OPENAI_BASE_URL", "/chat/completions", {{}}, asking)
send("OPENAI_BASE_URL", "/completions", {{}}, asking)
print("typed", input(), "second interrupt", signal.SIGINT in signal.sigpending(), "</screen>")
"""
    ours, theirs = pty.openpty()
    as_login = "import os, sys; os.login_tty(0); os.execv(sys.argv[1], sys.argv[1:])"
    command = [sys.executable, "-c", as_login, *STREAMWARD, "run", "--", sys.executable, "-c", script]
    env = environment(tmp_path, TMPDIR=str(tmp_path), **loopback(provider))
    process = await asyncio.create_subprocess_exec(*command, stdin=theirs, env=env, cwd=tmp_path)
    os.close(theirs)

    def use_the_terminal():
        screen = b""
        while b"<screen> True" not in screen:
            screen += os.read(ours, 4096)
        os.write(ours, b"\x03hello\n")
        with suppress(OSError):
            while more := os.read(ours, 4096):
                screen += more
        return screen.decode()

    try:
        screen = await asyncio.wait_for(asyncio.to_thread(use_the_terminal), PATIENCE)
        assert await process.wait() == 0
    finally:
        if process.returncode is None:
            os.killpg(process.pid, signal.SIGKILL)
        os.close(ours)
    during, _, after = screen[screen.index("<screen>") :].partition("</screen>")
    assert " ".join(during.replace("^C", "").split()) == "<screen> True hello typed hello second interrupt False"
    assert "1 mended" in after and "Use /chat/completions instead" in after
    assert "503" in Path(re.search(r"Incidents: (\S+)", after)[1]).read_text()


@needs_mitmproxy
async def test_an_agent_is_guarded_what_it_runs_is_not_and_what_outlives_it_keeps_its_network(tmp_path, provider):
    """The agent's child is started with no shell, so it keeps the proxy's variables, and it posts to the same URL."""
    provider.play(error(503, "Overloaded"), body(chat.completion("Hi")), error(503, "Overloaded"))
    (tmp_path / "child.py").write_text(f"""{POST}
import time
def status():
    try:
        send("OPENAI_BASE_URL", "/chat/completions", {{}}, asking)
    except urllib.error.HTTPError as failure:
        return failure.code
print(status(), flush=True)
while not os.path.exists("go"):
    time.sleep(0.01)
open("late", "w").write(f"{{status()}} {{os.path.exists(os.environ['SSL_CERT_FILE'])}}")
""")
    (tmp_path / "aider").write_text(f"""{POST}
from subprocess import DEVNULL, PIPE, Popen
send("OPENAI_BASE_URL", "/chat/completions", {{}}, asking)
print(Popen([sys.executable, "child.py"], stdout=PIPE, stderr=DEVNULL, start_new_session=True).stdout.readline())
""")
    try:
        status, out, err = await finished(tmp_path, "run", sys.executable, "aider", OPENAI_BASE_URL=provider.url)
        assert (status, out, len(provider.requests)) == (0, "b'503\\n'\n", 3)
        assert "guarded 1 turn: 1 mended" in err
        proxy = int(re.search(r"Still running: .* The proxy \(pid (\d+)\)", err)[1])
    finally:
        (tmp_path / "go").touch()
    await until(lambda: has_ended(proxy))
    assert ((tmp_path / "late").read_text(), len(provider.requests)) == ("503 True", 4)


async def test_a_command_keeps_its_proxy_when_run_is_killed(tmp_path, provider):
    provider.play(error(503, "Overloaded"), body(chat.completion("Hi")))
    script = f"""{POST}
send("OPENAI_BASE_URL", "/chat/completions", {{}}, asking)
os.kill(os.getppid(), 9)
print(send("OPENAI_BASE_URL", "/chat/completions", {{}}, asking))
"""
    status, out, _ = await finished(
        tmp_path, "run", "--no-intercept", sys.executable, "-c", script, **loopback(provider)
    )
    assert status == -9 and "Hi" in out
