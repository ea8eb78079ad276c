"""Switches, paths and keys mean what the person who typed them meant."""

import pytest

from streamward.config.document import ConfigError
from streamward.config.load import load
from support.processes import finished, invoke, started

UPSTREAM = "upstreams: {main: {url: 'http://127.0.0.1:9/v1'}}\n"
KEY = "sk-secret-0123456789"


@pytest.fixture
def loaded(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def loaded(text, environ=None, **options):
        (file := tmp_path / "config.yaml").write_text(text if text.startswith("upstreams") else UPSTREAM + text)
        return load(file, environ=environ or {}, **options)

    return loaded


@pytest.mark.parametrize("word", ["off", "no", "false", "none", "OFF", "False", "None", "'off'", "''", "0", "disabled"])
def test_captures_are_off_in_any_words_in_the_file_or_on_the_command_line(loaded, word):
    assert loaded(f"capture: {word}").settings.capture is None
    assert loaded("capture: kept", capture=word).settings.capture is None


@pytest.mark.parametrize(
    ("written", "folder"),
    [
        ("on", "captures"),
        ("True", "captures"),
        ("./off", "off"),
        ("$STATE/c", "s/c"),
        ("${STATE}", "s"),
        ("~/c", "h/c"),
    ],
)
def test_a_capture_folder_is_found_as_a_shell_would_find_it(loaded, tmp_path, monkeypatch, written, folder):
    monkeypatch.setenv("HOME", str(tmp_path / "h"))
    environ = {"STATE": str(tmp_path / "s")}
    assert loaded(f"capture: {written}", environ).settings.capture == str(tmp_path / folder)
    assert loaded("", environ, capture=written).settings.capture == str(tmp_path / folder)


def test_a_path_with_a_variable_that_is_not_set_makes_no_folder_of_that_name(loaded):
    with pytest.raises(ConfigError, match="capture: the variable STATE is not set"):
        loaded("capture: $STATE/captures")


@pytest.mark.parametrize("word", ["off", "none", "false", "No"])
def test_every_optional_name_may_be_switched_off(loaded, word):
    def config(names, form="{}: " + word):
        own = ", ".join(form.format(name) for name in names)
        return own and f", {own}"

    of_upstream = ["provider", "api_key_env", "api_key_file", "key_header", "client_headers", "ca_file"]
    text = f"""upstreams: {{main: {{url: localhost{config(of_upstream)}}}}}
routes: [{{to: {{upstream: main{config(["model"])}}}{config(["rules"])}}}]
access: {{allow_anonymous: no{config(["token_env", "origins", "hosts"])}}}
intercept: {{hosts: []{config(["port", "ca_dir"])}}}
rules: {word}"""
    plain = loaded("upstreams: {main: {url: localhost}}\nroutes: [{to: {upstream: main}}]").settings
    assert loaded(text).settings == plain
    assert loaded(f"intercept: {word}").settings.intercept == plain.intercept
    assert loaded("intercept: {port: 0}").settings.intercept.port == 0


async def test_serve_run_and_check_say_when_captures_are_on(tmp_path):
    (tmp_path / "mine.yaml").write_text(f"{UPSTREAM}capture: kept")
    async with started(tmp_path, "serve", "--config", "mine.yaml", "--port", 0) as proxy:
        assert (await proxy.says(r"Captures are on: .* (\S+)"))[1] == str(tmp_path / "kept")
    assert "Captures are on" in (await finished(tmp_path, "run", "--config", "mine.yaml", "--", "true"))[2]
    check = ("check", "--offline", "--config", tmp_path / "mine.yaml")
    assert "Captures are on" in invoke(*check).stdout


@pytest.mark.parametrize(
    ("held", "cause"),
    [
        (f'"{KEY}"', "quotes"),
        (f"'{KEY}'\r\n", "quotes"),
        (f'{{"key": "{KEY}"}}', "brackets"),
        (f"Bearer {KEY}", "`Bearer`"),
        (f"OPENAI_API_KEY={KEY}\n", "a name"),
        (f'export OPENAI_API_KEY="{KEY}"', "a name"),
        (f"api_key = {KEY}", "a name"),
        (f"Authorization: Bearer {KEY}", "a name"),
        (f"“{KEY}”", "the key alone"),
    ],
)
@pytest.mark.parametrize("source", ["api_key_file: key", "api_key_env: KEY"])
def test_a_key_with_something_around_it_is_refused_without_being_shown(loaded, tmp_path, source, held, cause):
    (tmp_path / "key").write_text(held)
    with pytest.raises(ConfigError, match=cause) as refused:
        loaded(f"upstreams: {{main: {{url: localhost, {source}}}}}", {"KEY": held})
    assert KEY not in str(refused.value)


@pytest.mark.parametrize(
    ("key", "header"), [("QUJDREVG==", "off"), ("id:secret", "off"), ("not needed", "off"), ("Bearer abc", "X-Auth")]
)
def test_keys_that_only_look_wrapped_are_taken(loaded, tmp_path, key, header):
    (tmp_path / "key").write_text(key)
    config = loaded(f"upstreams: {{main: {{url: localhost, api_key_file: key, key_header: {header}}}}}")
    assert config.endpoints[0].key == key
