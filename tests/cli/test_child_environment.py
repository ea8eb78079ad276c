"""Which variables `run` sets for its command, and which base URLs it finds in the command's own settings."""

import os

import pytest

from streamward.cli.agent_settings import CommandSettings
from streamward.cli.child_environment import proxy_exemptions, redirection
from streamward.config.load import builtin_rules, load

OPENAI, ANTHROPIC, LOCAL = "https://api.openai.com/v1", "https://api.anthropic.com", "http://127.0.0.1:9/v1"
VENDOR = "https://llm.example/v1"
BASE_URL, API_BASE, CLAUDE = "OPENAI_BASE_URL", "OPENAI_API_BASE", "ANTHROPIC_BASE_URL"


def own_urls(command, environ, folder):
    return CommandSettings(command, environ, folder, builtin_rules().agents, wide=False).urls()


def redirected(environ, upstream=None, own=(), intercepting=True):
    return redirection(environ, load(upstream=upstream, needs_upstream=False).endpoints, own, intercepting)


def destinations(*arguments, **options):
    return {name: to.url.geturl() for name, (to, _) in redirected(*arguments, **options).variables.items()}


@pytest.mark.parametrize(
    ("environ", "upstream", "expected"),
    [
        ({"OPENAI_API_KEY": "sk-proj-a", "ANTHROPIC_API_KEY": "sk-ant-a"}, None, {}),
        ({BASE_URL: " ", API_BASE: LOCAL}, None, {API_BASE: LOCAL}),
        ({BASE_URL: LOCAL, API_BASE: OPENAI}, None, {BASE_URL: LOCAL, API_BASE: OPENAI}),
        ({}, ANTHROPIC, {CLAUDE: ANTHROPIC}),
        ({}, VENDOR, {BASE_URL: VENDOR, API_BASE: VENDOR}),
        ({}, "https://llm.example/anthropic", {CLAUDE: "https://llm.example/anthropic"}),
        ({}, LOCAL, {BASE_URL: LOCAL, API_BASE: LOCAL, CLAUDE: LOCAL}),
        ({CLAUDE: ANTHROPIC}, LOCAL, {BASE_URL: LOCAL, API_BASE: LOCAL, CLAUDE: ANTHROPIC}),
        ({CLAUDE: LOCAL.removesuffix("/v1")}, LOCAL, {CLAUDE: LOCAL}),
    ],
)
def test_a_variable_is_set_only_if_it_was_set_or_its_destination_is_named(environ, upstream, expected):
    assert destinations(environ, upstream) == expected


@pytest.mark.parametrize(
    ("environ", "expected"),
    [
        ({}, {}),
        ({"OPENAI_API_KEY": "sk-0123456789abcdef", "ANTHROPIC_API_KEY": "sk-or-v1-a"}, {}),
        ({"OPENAI_API_KEY": "sk-proj-a", "ANTHROPIC_API_KEY": "sk-ant-a"}, {BASE_URL: OPENAI, CLAUDE: ANTHROPIC}),
        ({"OPENAI_API_KEY": "sk-proj-a", API_BASE: VENDOR}, {API_BASE: VENDOR}),
    ],
)
def test_without_interception_a_default_url_is_stood_in_for_only_with_that_vendors_key(environ, expected):
    assert destinations(environ, intercepting=False) == expected


@pytest.mark.parametrize("path", ["", "/v1", "/anthropic/v1"])
def test_a_variable_keeps_its_path(path):
    assert redirected({CLAUDE: f"https://llm.example{path}"}).variables[CLAUDE][1] == path


@pytest.mark.parametrize("upstream", [LOCAL, VENDOR, ANTHROPIC])
def test_an_upstream_that_a_variable_outranks_is_said_to_be_unused(upstream):
    (note,) = redirected({CLAUDE: "https://gateway.example"}, upstream).notes
    assert CLAUDE in note and f"do not use {upstream}" in note


def test_a_variable_that_is_no_base_url_is_left_to_the_command():
    result = redirected({CLAUDE: "https://me:secret@llm.example", "ANTHROPIC_API_KEY": "sk-ant-a"}, intercepting=False)
    assert result.variables == {} and CLAUDE in result.notes[0] and "secret" not in result.notes[0]


@pytest.mark.parametrize(
    ("command", "file", "text"),
    [
        (f"aider --openai-api-base {VENDOR} --openai-api-key K", "unread", ""),
        (f"aider --openai-api-base={VENDOR}", "unread", ""),
        ("aider", "home/.aider.conf.yml", f"openai-api-base: {VENDOR}\r\n"),
        ("npx @qwen-code/qwen-code", "work/.qwen/.env", f'\ufeffOPENAI_BASE_URL="{VENDOR}"'),
        ("python app.py", "work/app/.env", f"# {BASE_URL}={LOCAL}\nexport {BASE_URL} = {VENDOR}/\n"),
    ],
)
def test_a_url_of_the_commands_own_is_never_outranked(tmp_path, command, file, text):
    (tmp_path / file).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / file).write_text(text)
    environ = {"HOME": str(tmp_path / "home"), "OPENAI_API_KEY": "sk-proj-a"}
    own = own_urls(command.split(), environ, tmp_path / "work/app")
    assert [each.url.geturl() for each in own] == [VENDOR]
    assert destinations(environ, own=own, intercepting=False) == destinations(environ, OPENAI, own) == {}
    assert destinations(environ, VENDOR, own)[BASE_URL] == VENDOR


@pytest.mark.parametrize(
    ("command", "file", "text"),
    [
        ("claude", ".claude/settings.json", f'{{"env": {{"{CLAUDE}": "{VENDOR}"}}}}'),
        ("codex", ".codex/config.toml", f"[model_providers.corp]\nbase_url = '{VENDOR}'"),
        ("codex", ".codex/config.toml", f'openai_base_url="{VENDOR}"'),
        ("opencode", ".config/opencode/opencode.jsonc", f'// Ours\n{{"options":{{"baseURL":"{VENDOR}"}}}}'),
        ("qwen", ".qwen/settings.json", f'{{"modelProviders": {{"openai": [{{"baseUrl": "{VENDOR}"}}]}}}}'),
    ],
)
def test_an_agents_own_host_is_found_in_its_settings(tmp_path, command, file, text):
    (tmp_path / file).parent.mkdir(parents=True)
    (tmp_path / file).write_text(text)
    environ, elsewhere = {"HOME": str(tmp_path)}, tmp_path.parent / "elsewhere"
    assert [each.url.geturl() for each in own_urls([command], environ, elsewhere)] == [VENDOR]
    assert own_urls(["python"], environ, elsewhere) == []


def test_an_applications_own_urls_are_not_taken_for_a_providers(tmp_path):
    os.mkfifo(tmp_path / ".env")
    environ = dict.fromkeys(("BASE_URL", "GITHUB_BASE_URL", "AZURE_DEVOPS_BASE_URL", "NEXT_PUBLIC_API_BASE"), VENDOR)
    assert own_urls(["pytest", "--base-url", VENDOR], environ, tmp_path) == []


@pytest.mark.parametrize(
    ("environ", "caught", "expected"),
    [
        ({"http_proxy": "corp:3128", "NO_PROXY": ".corp"}, None, ".corp,127.0.0.1"),
        ({"NO_PROXY": "localhost"}, None, None),
        ({"NO_PROXY": "localhost, ::1,10.0.0.0/8,git.corp"}, ["llm.corp:443"], "10.0.0.0/8,git.corp,127.0.0.1:7"),
        ({"no_proxy": ".corp,a.openai.azure.com,*"}, ["llm.corp:443", "*.openai.azure.com"], "127.0.0.1:7"),
    ],
)
def test_no_proxy_keeps_the_users_entries_but_hides_no_llm_traffic(environ, caught, expected):
    assert proxy_exemptions(environ, [7], caught).get("NO_PROXY") == expected
