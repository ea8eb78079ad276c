"""The two commands with which a user tries a config, and writes a rule."""

import asyncio
import json
import socket

import pytest

from streamward.cli.recording import Recording
from streamward.demo.script import body, error
from streamward.wire import sse
from support.processes import invoke
from support.simulation import SHARED, chat

NEW_ERROR = {"error": {"message": "The hamsters are resting"}}
NEW_RULES = """
errors:
  - name: hamsters
    class: overloaded
    words: hamsters are resting
    examples: [{status: 400, body: {error: {message: The hamsters are resting, since: 2026-01-01}}}]
tags:
  - open: <ponder>
    close: </ponder>
    examples: [{text: <ponder>Hmm.</ponder>Four., reasoning: Hmm., answer: Four.}]
"""


@pytest.fixture
def saved(tmp_path):
    def save(content, name="saved"):
        (file := tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return file

    return save


def told(*arguments, **details):
    result = invoke("replay", *arguments, **details)
    assert result.exit_code == 0, result.output
    return {line[:11].strip(": "): line[11:] for line in result.stdout.splitlines()}


def test_check_runs_the_examples_in_a_routes_own_rule_file(saved):
    saved(NEW_RULES, "mine.yaml")
    config = saved("upstreams: {a: '127.0.0.1:9'}\nroutes: [{model: m, rules: mine.yaml}]")
    result = invoke("check", "--offline", "--config", config)
    assert result.exit_code == 0 and "mine.yaml: 2 of 2 examples hold" in result.stdout


@pytest.mark.parametrize(
    ("before", "after", "said"),
    [
        ("words: hamsters", "words: gerbils", "line 6: errors[0].examples[0]: rule `hamsters` does not match"),
        ("errors:", "errors:\n  - {name: wide, class: auth, words: the}", "the earlier rule `wide` takes this example"),
        ("open: <ponder>", "open: <muse>", "line 10: tags[0].examples[0]: the client got answer '<ponder>"),
    ],
)
def test_check_fails_on_an_example_that_does_not_hold(saved, before, after, said):
    result = invoke("check", "--rules", saved(NEW_RULES.replace(before, after)))
    assert result.exit_code == 1 and said in result.stdout


def test_check_says_what_applies_to_a_model_and_why(saved):
    config = saved("""
upstreams: {main: api.deepseek.com, spare: {url: "127.0.0.1:9/v1", provider: vllm}}
routes:
  - {model: "gpt-*"}
  - {model: "deepseek-*", to: [main, {upstream: spare, model: small}], timeouts: {idle: 20}, guards: {probe: off}}
""")
    said = invoke("check", "--offline", "--config", config, "--model", "deepseek-r1").stdout
    first, second = said.split("target 2: spare, as small")
    assert "None" not in said and "max_wait 20 (60 in all for a rate limit" in said
    for words in ("routes[1]", "(deepseek-*)", "probe off", "deepseek, known by its host", "closer_only hold"):
        assert words in first
    assert "first_output: 1800 s, by allowance reasoning-model" in first and "idle: 20 s, set in the config" in first
    assert "first_output: 1800 s, by allowance local" in second and "vllm, known by `provider:`" in second


async def test_check_tries_each_upstream_with_its_own_key(saved, provider, spare):
    provider.play(error(401, "No key"))
    spare.play(error(401, "Bad key"), body({"data": []}))
    upstreams = f"upstreams:\n  main: {provider.url}\n  spare: {{url: '{spare.url}', api_key_env: SPARE_KEY}}\n"

    def check(text):
        return asyncio.to_thread(invoke, "check", "--config", saved(text), env={"SPARE_KEY": "spare-key"})

    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        bad = await check(f"{upstreams}  gone: 127.0.0.1:{closed.getsockname()[1]}")
    assert bad.exit_code == 1 and "refuses the key in SPARE_KEY" in bad.stdout and "upstreams.gone.url" in bad.stdout
    good = await check(upstreams)
    assert good.exit_code == 0 and "takes its key" in good.stdout and "spare-key" not in good.output + bad.output
    sent = [(each.requests[0].path, each.requests[0].headers.get("Authorization")) for each in (provider, spare)]
    assert sent == [("/v1/models", None), ("/v1/models", "Bearer spare-key")]


def test_replay_gives_a_healthy_stream_back_byte_for_byte(saved):
    wire = b"".join(chat.answer("Four.").steps)
    assert invoke("replay", "--wire", saved(wire)).stdout_bytes == wire
    assert told("-", input=wire)["Verdict"].startswith("healthy")


@pytest.mark.parametrize(
    "reply",
    [
        b"".join(chat.answer("<ponder>Hmm.</ponder>Four.").steps),
        json.dumps(chat.completion("<ponder>Hmm.</ponder>Four.")),
    ],
    ids=["stream", "json"],
)
def test_replay_shows_a_new_tag_rule_at_work(saved, reply):
    assert told(saved(reply))["Answer"] == "<ponder>Hmm.</ponder>Four."
    result = told(saved(reply), "--rules", saved(NEW_RULES, "mine.yaml"))
    assert (result["Rules"], result["Reasoning"], result["Answer"]) == ("tag <ponder>", "Hmm.", "Four.")


@pytest.mark.parametrize(
    ("content", "options"),
    [
        (json.dumps(NEW_ERROR), ["--status", 400]),
        ("The hamsters are resting", ["--status", 400]),
        (f"HTTP/1.1 100 Continue\r\n\r\nHTTP/2 400 \r\nServer: x\r\n\r\n{json.dumps(NEW_ERROR)}", []),
        (json.dumps({"status": 400, "body": json.dumps(NEW_ERROR)}), []),
    ],
)
def test_replay_shows_a_new_error_rule_at_work_however_the_error_was_saved(saved, content, options):
    before = told(saved(content), *options)
    assert (before["Verdict"], before["Next"]) == ("bad_request, no rule: the status decided", "nothing more is tried")
    after = told(saved(content), *options, "--rules", saved(NEW_RULES, "mine.yaml"))
    assert after["Verdict"] == "overloaded, by rule hamsters" and "retry" in after["Next"]
    assert (after["Status"], after["Error"]) == ("400", "The hamsters are resting")


def test_replay_of_a_cut_stream_shows_the_resume_and_keeps_control_characters_off_the_terminal(saved):
    result = told(
        saved(b"".join([chat.opening(), *chat.text("Half \x1b[2J an ans")])), "--provider", "vllm", color=True
    )
    assert result["Verdict"].startswith("transport") and "resume by prefill" in result["Next"]
    assert result["Answer"].endswith("an ans") and "\x1b" not in result["Answer"] and "Error" in result


@pytest.mark.parametrize(
    ("dialect", "events"),
    [
        (
            "messages",
            [
                {"type": "message_start", "message": {"id": "m", "type": "message", "content": []}},
                {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
                {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": "Half"}},
            ],
        ),
        (
            "responses",
            [
                {"type": "response.created", "response": {"id": "r", "object": "response", "output": []}},
                {"type": "response.output_item.added", "output_index": 0, "item": {"type": "message", "id": "i"}},
                {"type": "response.output_text.delta", "output_index": 0, "content_index": 0, "delta": "Half"},
            ],
        ),
    ],
)
def test_replay_finds_the_dialect(saved, dialect, events):
    result = told(saved(b"".join(sse.encode(event, event["type"]) for event in events)))
    assert result["Read"].startswith(f"{dialect} stream") and result["Answer"] == "Half"


@pytest.mark.skipif(not SHARED.is_dir(), reason="the recordings are not here")
def test_replay_finds_the_dialect_of_every_recording():
    files = sorted((SHARED / "recordings").glob("*/*.sse"))
    wrong = [file.name for file in files if Recording.read(file.read_bytes()).dialect.name != file.parent.name]
    assert files and wrong == []


@pytest.mark.parametrize(
    ("content", "said"),
    [("", "neither events nor JSON"), ("Hello", "--status"), ("data: {}".encode("utf-16"), "UTF-8")],
)
def test_replay_refuses_a_file_that_is_no_reply(saved, content, said):
    result = invoke("replay", saved(content))
    assert result.exit_code == 1 and said in result.stderr
