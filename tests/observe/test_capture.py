"""An incident becomes a file, and `replay` plays it whole."""

import asyncio
import json
import stat
from pathlib import Path

import pytest

from streamward.demo.script import HANG, RESET, Reply, error, stream
from streamward.observe.capture_folder import Folder
from support.native import FORMS
from support.processes import invoke, started, until
from support.simulation import ask, chat, payloads
from support.tellers import TELLERS, Said

VERSION_1 = Path(__file__).parent / "capture-v1.json"
KEY, OWN_KEY = "client-key-5Zq8", "proxy/own-key-7Yw"
START, REST = "The café opens at nine, and the first loaves ", "are ready by half past."
CUT = stream(chat.opening(), chat.text(START), 0.02, RESET)
CALL = {"id": "c1", "type": "function", "function": {"name": "ls", "arguments": "{}"}}
DEAD = [{"role": "assistant", "tool_calls": [CALL]}, {"role": "user", "content": "When is the bread ready?"}]
UNPAIRED = error(400, "An assistant message with 'tool_calls' must be followed by tool messages.")


@pytest.fixture
def capturing(http, start_proxy, tmp_path):
    """Gives a function that makes a turn, and returns the client's bytes and the capture, if one was kept."""

    async def start(**settings):
        server = await start_proxy({"OWN": OWN_KEY, "TENANT": "tenant-secret"}, capture="kept", **settings)

        async def turn(request=None, path="/chat/completions", patience=None, key=KEY):
            wire, headers = b"", {"Authorization": f"Bearer {key}", "Cookie": "session=crumbs"}
            try:
                async with (
                    asyncio.timeout(patience),
                    http.post(server.base_url + path, json=request or ask(), headers=headers) as got,
                ):
                    wire = await got.read()
            except TimeoutError:
                pass
            await until(lambda: not server.observer.open_turns)
            server.observer.captures.flush()
            newest = next(iter(server.observer.incidents.newest_first()), None)
            return wire, newest and newest["capture"] and Path(newest["capture"])

        return turn

    return start


def replayed(*arguments):
    result = invoke("replay", *arguments)
    assert result.exit_code == 0, result.output
    return result


def in_bytes(reply):
    data = b"".join(reply.steps)
    at = data.index("é".encode()) + 1
    return stream(data[:at], 0.01, data[at:])


TURNS = {
    "resumed": ([CUT, in_bytes(chat.answer(START + REST))], {}, None),
    "failed": ([error(503, "Overloaded.")], {}, None),
    "raced": ([stream(chat.opening(), chat.text(START), HANG), chat.answer(START + REST)], {"race": 0.1}, None),
    "timed out": ([stream(chat.opening(), HANG)], {"timeouts": {"first_output": 0.05}}, None),
    "mended": ([UNPAIRED, chat.answer(REST)], {}, ask(messages=DEAD)),
    "observed": ([stream(chat.opening(), chat.text(START))], {"mode": "observe"}, None),
}


@pytest.mark.parametrize("name", TURNS)
async def test_a_replay_gives_the_bytes_that_the_client_got(name, provider, capturing):
    replies, settings, request = TURNS[name]
    provider.play(*replies)
    wire, file = await (await capturing(**settings))(request)
    assert replayed(file, "--wire").stdout_bytes == wire
    assert ", as captured" in replayed(file).stdout


async def test_a_failover_in_another_dialect_is_played_on_its_own_targets(provider, spare, capturing):
    provider.play(error(529, "Overloaded."))
    spare.play(stream(TELLERS["messages"].events(Said(text=REST))))
    upstreams = {"main": provider.url, "spare": {"url": spare.url, "api_key_env": "OWN"}}
    routes = [{"to": ["main", {"upstream": "spare", "model": "small"}]}]
    turn = await capturing(upstreams=upstreams, routes=routes, retry={"skip_after": 2})
    for attempts in (3, 1):  # by the second turn the proxy has learnt to skip `main`
        wire, file = await turn(ask(max_tokens=99), "/messages")
        assert payloads(wire)[-1]["streamward"]["attempts"] == attempts
        assert replayed(file, "--wire").stdout_bytes == wire


@pytest.mark.parametrize("form", FORMS, ids=repr)
async def test_a_dialect_that_reads_its_path_is_replayed_without_the_key_in_it(form, provider, capturing):
    provider.play(error(503, "Overloaded."), form.reply(Said(text=REST)))
    turn = await capturing(upstreams={"main": provider.url.removesuffix("/v1")})
    wire, file = await turn(form.request(), f"{form.path}{'&' if '?' in form.path else '?'}key=hush")
    assert "hush" not in file.read_text()
    assert replayed(file, "--wire").stdout_bytes == wire


async def test_a_failover_that_the_clients_key_allowed_is_played_too(provider, spare, capturing):
    provider.play(error(503, "Overloaded."))
    spare.play(chat.answer(REST))
    upstreams = {"main": provider.url, "spare": {"url": spare.url, "provider": "openai", "client_key": True}}
    wire, file = await (await capturing(upstreams=upstreams))(key="sk-proj-0123456789")
    assert len(spare.requests) == 1
    assert replayed(file, "--wire").stdout_bytes == wire


async def test_a_mend_that_an_earlier_turn_taught_is_shown_from_the_capture(provider, capturing):
    provider.play(UNPAIRED, chat.answer(REST))
    turn = await capturing()
    for _ in range(2):
        _, file = await turn(ask(messages=DEAD))
    said = replayed(file).stdout
    assert "(pairing): an earlier turn was refused for it" in said
    assert '+   "role": "tool",' in said


async def test_a_client_that_gave_up_leaves_at_the_same_moment(provider, capturing, monkeypatch):
    monkeypatch.setattr("streamward.observe.results._SILENCE_GIVEN_UP_ON", 0.05)
    provider.play(stream(chat.opening(), HANG))
    _, file = await (await capturing())(patience=0.4)
    assert file.name.endswith(".unanswered.json")
    assert "Verdict:   unanswered, as captured" in replayed(file).stdout


async def test_a_capture_is_private_holds_no_credential_and_is_made_only_of_an_incident(provider, capturing, tmp_path):
    headers = {"X-Key": "head-secret", "X-Tenant": "id ${TENANT}"}
    upstreams = {"main": {"url": f"{provider.url}?key=query-secret", "api_key_env": "OWN", "headers": headers}}
    turn = await capturing(upstreams=upstreams)
    provider.play(chat.answer("Hi"))
    assert (await turn())[1] is None
    assert not (tmp_path / "kept").exists()
    echo = json.dumps(
        {"error": {"message": f"{KEY} query-secret url-secret head-secret tenant-secret tool-secret {OWN_KEY}"}}
    ).encode()
    provider.play(Reply([echo[:-9], 0.01, echo[-9:]], 401, {"Set-Cookie": "id=crumbs", "x-echo": KEY}))
    request = ask("a private prompt", tools=[{"type": "mcp", "authorization": "tool-secret"}])
    _, file = await turn(request, "/chat/completions?api-key=url-secret")
    text = file.read_text()
    assert "a private prompt" in text
    assert [secret for secret in (KEY, "own-", "-7Yw", "-secret", "crumbs") if secret in text] == []
    assert [stat.S_IMODE(one.stat().st_mode) for one in (file, file.parent)] == [0o600, 0o700]


async def test_a_turn_past_its_share_of_the_limit_is_served_whole_and_captured_in_part(provider, capturing):
    text = " ".join(map(str, range(0, 9000, 7)))
    provider.play(error(503, "Overloaded."), chat.answer(text))
    wire, file = await (await capturing(limits={"capture_mb": 0.1}))()
    assert "".join(event["choices"][0]["delta"].get("content", "") for event in payloads(wire)) == text
    assert file.stat().st_size < 50_000
    assert "lacks their ends" in replayed(file).stdout


async def test_a_folder_that_cannot_be_written_costs_no_turn(provider, capturing, tmp_path, caplog):
    turn = await capturing()
    (tmp_path / "kept").write_text("now a file")
    provider.play(error(503, "Overloaded."), chat.answer("Hi"))
    assert b"Hi" in (await turn())[0]
    assert "was not kept" in caplog.text


def test_the_folder_keeps_to_its_limit_over_a_restart_and_repairs_leave_room_for_failures(tmp_path):
    (mine := tmp_path / "notes.json").write_text("x" * 5000)
    for number in range(4):
        Folder(tmp_path).write(f"{number:016x}.failed.json", b"x" * 100, 1000)
    folder = Folder(tmp_path)
    for number in range(4, 50):
        folder.write(f"{number:016x}.mended.json", b"x" * 100, 1000)
    assert sorted(int(file.name[:16], 16) for file in tmp_path.iterdir() if file != mine) == [
        0,
        1,
        2,
        3,
        *range(44, 50),
    ]
    for number in range(50, 70):
        folder.write(f"{number:016x}.failed.json", b"x" * 100, 1000)
    assert (len(list(tmp_path.iterdir())), mine.exists()) == (11, True)


def test_the_folder_holds_a_bounded_number_of_files_however_large_its_limit(tmp_path, monkeypatch):
    monkeypatch.setattr("streamward.observe.capture_folder.MOST_FILES", 10)
    folder = Folder(tmp_path)
    for number in range(40):
        folder.write(f"{number:016x}.{'failed' if number < 3 else 'mended'}.json", b"x", 1e12)
    assert sorted(int(file.name[:16], 16) for file in tmp_path.iterdir()) == [0, 1, 2, *range(33, 40)]


async def test_a_fault_becomes_a_file_and_then_a_rule(provider, http, tmp_path):
    provider.play(error(400, "The hamsters are resting."))
    async with started(tmp_path, "serve", "--upstream", provider.url, "--port", 0, "--capture", "kept") as proxy:
        async with http.post(f"{await proxy.base_url()}/chat/completions", json=ask()) as response:
            file = tmp_path / "kept" / f"{response.headers['x-streamward-request-id']}.failed.json"
        proxy.process.terminate()
        assert f"capture {file}" in (await proxy.ended())[2]
    (rules := tmp_path / "mine.yaml").write_text("errors: [{name: hamsters, class: overloaded, words: hamsters}]")
    said = replayed(file, "--rules", rules).stdout
    assert "Captured:  failed: main bad_request\n" in said
    assert "main 400 overloaded (rule hamsters)" in said
    assert "The capture holds no reply to this attempt." in said


def test_a_version_1_capture_still_opens():
    said = replayed(VERSION_1).stdout
    assert "0.6-27.3 s, mended request to main 200, then timeout" in said
    assert "Verdict:   mended, as captured" in said
    assert "Mend:      paired tool calls with results (pairing): rule call-without-result" in said
    assert '+   "role": "tool",' in said
    assert f"Answer:    {START}{REST}" in said


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda text: text[:900], "not a whole capture"),
        (lambda text: text.replace('"streamward_capture": 1', '"streamward_capture": 2'), "version 2"),
        (lambda text: text.replace('"at":', '"when":'), "missing required field `at`"),
        (lambda text: text.replace('"resume": "on"', '"resume": "maybe"'), "maybe"),
        (lambda text: text.replace('"dialect": "chat"', '"dialect": "smoke"'), "no request that this release guards"),
    ],
)
def test_a_damaged_capture_gets_a_clear_error(damage, words, tmp_path):
    (file := tmp_path / "capture.json").write_text(damage(VERSION_1.read_text()))
    result = invoke("replay", file)
    assert result.exit_code != 0
    assert words in result.output


def test_a_capture_that_an_editor_saved_with_a_bom_and_crlf_opens(tmp_path):
    (file := tmp_path / "capture.json").write_bytes(b"\xef\xbb\xbf" + VERSION_1.read_bytes().replace(b"\n", b"\r\n"))
    assert replayed(file, "--wire").stdout_bytes.endswith(b"data: [DONE]\n\n")


def test_replay_of_a_saved_refusal_shows_the_mended_request(tmp_path):
    (tmp_path / "reply").write_bytes(UNPAIRED.steps[0])
    (tmp_path / "request").write_text(json.dumps(ask(messages=DEAD)))
    said = replayed(tmp_path / "reply", "--status", 400, "--request", tmp_path / "request").stdout
    assert "paired tool calls with results" in said
    assert '+   "tool_call_id": "c1",' in said
