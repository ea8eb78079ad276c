"""What `run` decides to guard for a command, and that its opening lines say just that."""

import os
import shlex
import shutil
import subprocess
from urllib.parse import urlsplit

import pytest

from streamward.cli.agent_names import agent_running
from streamward.cli.guard_plan import Choices, GuardPlan
from streamward.cli.launch import Launch, without_daemon
from streamward.cli.shell_startup import restoring_variables
from streamward.config.agents import Agent
from streamward.config.load import builtin_rules, load
from support.processes import invoke

MESSAGES, CHAT = "https://api.anthropic.com/v1/messages", "https://api.openai.com/v1/chat/completions"


@pytest.fixture
def plan(tmp_path):
    def make(command, environ=None, files=None, options=None, **choices):
        for name, text in (files or {}).items():
            (tmp_path / name).parent.mkdir(exist_ok=True)
            (tmp_path / name).write_text(text)
        config, environ = load(needs_upstream=False, **options or {}), {"HOME": str(tmp_path)} | (environ or {})
        return GuardPlan(config, shlex.split(command), environ, tmp_path, Choices(**choices))

    return make


@pytest.fixture
def variables(plan, monkeypatch, tmp_path):
    """Returns the variables that `run` sets for a command, in an environment that has only those given."""
    pytest.importorskip("cryptography")

    def make(command, environ=None, **choices):
        monkeypatch.setattr(os, "environ", {"HOME": str(tmp_path), "XDG_STATE_HOME": str(tmp_path)} | (environ or {}))
        launch = Launch(plan(command, environ, **choices), 0)
        for sock in launch.sockets:
            sock.close()
        return launch.variables

    return make


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("/usr/local/bin/claude -p hello", "Claude Code"),
        ("/home/me/.local/share/claude/versions/2.1.358", "Claude Code"),
        ("env A=1 npx -y @openai/codex@latest", "Codex"),
        ("node --max-old-space-size=8192 /usr/lib/node_modules/@google/gemini-cli/bundle/gemini.js", "Gemini CLI"),
        ("uvx --from aider-chat aider", "aider"),
        ("python3.12 -m aider", "aider"),
        ("timeout -k 5 1.5h nice -n 10 claude -p hello", "Claude Code"),
        ("timeout 60 pytest claude", None),
        ("python -m pytest pi", None),
        ("/home/me/claude/.venv/bin/python app.py --model claude", None),
        ("git commit -m codex", None),
        ("node", None),
    ],
)
def test_an_agent_is_known_by_the_program_that_runs_and_not_by_any_word(command, name):
    agent = agent_running(command.split(), builtin_rules().agents)
    assert (agent and agent.name) == name


def test_hosts_can_be_added_and_excluded_and_the_wide_default_asked_for(plan):
    added = plan("claude", guard_hosts=["llm.example", "localhost:8080"], exclude_hosts=["*.anthropic.com"])
    urls = "https://llm.example/v1/messages", "http://127.0.0.1:8080/v1/messages", MESSAGES, CHAT
    assert [added.guards(urlsplit(url)) for url in urls] == [True, True, False, False]
    assert added.in_words()[:2] == [
        "streamward guards Claude Code's requests to llm.example, localhost:8080.",
        "Left alone: *.anthropic.com.",
    ]
    assert plan("claude", wide=True).guards(urlsplit(CHAT))


def test_a_users_rule_adds_to_a_built_in_agent(plan, tmp_path):
    (rules := tmp_path / "rules.yaml").write_text(f"""
agents:
  - name: claude code
    commands: [work-claude]
    apis: [{{url: "https://llm.example/v1/messages"}}]
    examples: [{{command: work-claude, unguarded: ["{MESSAGES}"]}}]
""")
    extended = plan("work-claude", options={"rules": [rules]})
    assert extended.guards(urlsplit(MESSAGES)) and extended.agent.ca_variables == ["NODE_EXTRA_CA_CERTS"]
    result = invoke("check", "--offline", "--rules", rules)
    assert result.exit_code == 1 and f"{MESSAGES} is guarded" in result.stdout


@pytest.mark.parametrize(
    ("command", "environ", "files", "said"),
    [
        ("claude", {"CLAUDE_CODE_USE_BEDROCK": "1"}, {}, "Not guarded: bedrock-runtime.*.amazonaws.com"),
        ("gemini", {}, {".gemini/settings.json": '{"selectedType": "oauth-personal"}'}, "Not guarded: cloudcode-pa."),
        ("claude", {"ANTHROPIC_BASE_URL": "http://10.0.0.7", "NO_PROXY": "10.0.0.0/8"}, {}, "May not be guarded: http"),
        ("./gradlew run", {}, {}, "has nothing to guard"),
        ("claude attach 7", {}, {}, "guards nothing here: with `attach`"),
        ("codex --remote=ws://localhost:1", {}, {}, "guards nothing here: with `--remote`"),
        ("claude", {}, {".claude/settings.json": '{"env": {"HTTPS_PROXY": "http://corp"}}'}, "here: HTTPS_PROXY in"),
        ("claude", {"CLAUDE_CODE_CLIENT_CERT": "me.pem"}, {}, "here: CLAUDE_CODE_CLIENT_CERT in the environment"),
        ("claude --add-dir agents", {"HTTPS_PROXY": "http://corp"}, {}, "requests to api.anthropic.com."),
        ("qwen 'fix proxy: it leaks'", {}, {}, "requests to the known providers."),
    ],
)
def test_the_opening_lines_claim_only_what_is_guarded(plan, command, environ, files, said):
    assert said in " ".join(plan(command, environ, files).in_words())


def test_an_upstream_that_the_agent_cannot_be_led_to_is_not_claimed_or_silently_missed(plan, monkeypatch):
    lines = plan("codex", options={"upstream": "https://llm.example/v1"}).in_words()
    assert "llm.example" not in lines[0] and "not known to read a variable for https://llm.example/v1" in lines[1]
    monkeypatch.delenv("ANTHROPIC_BASE_URL", raising=False)
    result = invoke("run", "--upstream", "http://127.0.0.1:9", "/no/such/claude", "--bg", "hello")
    assert result.exit_code == 1 and "so it was not started" in result.stderr


def test_a_host_that_is_no_host_is_refused():
    result = invoke("run", "--exclude-host", "two words", "true")
    assert result.exit_code == 2 and "`two words` is not a host" in result.stderr


def test_no_variable_that_outranks_a_programs_own_trust_is_set_unless_it_was(variables, tmp_path):
    outranking = {"REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"}
    assert not outranking & set(variables("python app.py"))
    (tmp_path / "roots").mkdir()
    (tmp_path / "roots/corp.0").write_text(root := "-----BEGIN CERTIFICATE-----\ncorp\n-----END CERTIFICATE-----")
    given = variables("python app.py", {"REQUESTS_CA_BUNDLE": "/absent.pem", "SSL_CERT_DIR": str(tmp_path / "roots")})
    assert outranking & set(given) == {"REQUESTS_CA_BUNDLE"} and root in (tmp_path / given["SSL_CERT_FILE"]).read_text()


def test_an_agent_gets_only_its_own_ca_variable_and_loopback_goes_direct_unless_its_provider_is_there(variables):
    hosted, local = variables("claude"), variables("claude", {"ANTHROPIC_BASE_URL": "http://localhost:8080"})
    assert not {"SSL_CERT_FILE", "HTTP_PROXY", "NODE_USE_ENV_PROXY"} & set(hosted)
    assert hosted["NO_PROXY"].startswith("localhost,127.0.0.1,::1,")
    assert "localhost" not in local["NO_PROXY"] and "HTTP_PROXY" in local and "ANTHROPIC_BASE_URL" not in local
    assert "localhost" not in variables("claude", options={"intercept_hosts": ["localhost"]})["NO_PROXY"]
    assert "localhost,127.0.0.1,::1," in variables("python app.py", exclude_hosts=["localhost"])["NO_PROXY"]


@pytest.mark.parametrize(("help_text", "added"), [("  --no-daemon", ["--no-daemon"]), ("  --model", [])])
def test_the_option_against_a_daemon_is_added_only_if_this_version_has_it(
    plan, tmp_path, monkeypatch, help_text, added
):
    (codex := tmp_path / "codex").write_text(f"#!/bin/sh\necho '{help_text}'")
    codex.chmod(0o700)
    monkeypatch.setattr(os, "isatty", lambda _: True)
    assert without_daemon(plan("codex"), [str(codex), "resume"]) == [str(codex), *added, "resume"]


@pytest.mark.parametrize("shell", ["bash", "zsh"])
def test_an_agents_shell_gets_the_old_variables_and_start_up_file_but_its_launcher_does_not(tmp_path, shell):
    if not shutil.which(shell):
        pytest.skip(f"{shell} is not installed")
    (tmp_path / ".zshenv").write_text("export OWN=read")
    old = {"PATH": os.environ["PATH"], "HOME": str(tmp_path), "BASH_ENV": "$HOME/.zshenv"}
    old |= {"HTTPS_PROXY": "http://me:it's $(secret)@corp"}
    changed = {"HTTPS_PROXY": "ours", "NO_PROXY": "ours", "HTTP_PROXY": "ours"}
    inherited = old | changed | restoring_variables(Agent("a"), changed, old, tmp_path) | {"HTTP_PROXY": "agent's"}
    (tmp_path / "launcher").write_text("env")

    def seen(environ, *arguments):
        command = ["sh", "-c", '"$@"; :', "sh", shell, *arguments]  # as the child of an agent
        return set(subprocess.check_output(command, env=environ, stdin=subprocess.DEVNULL, text=True).splitlines())

    assert seen(inherited, "-c", "env") == seen(old | {"HTTP_PROXY": "agent's"}, "-c", "env") >= {"OWN=read"}
    assert seen(inherited, tmp_path / "launcher") >= {"HTTPS_PROXY=ours", "OWN=read"}
