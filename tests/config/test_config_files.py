"""Config and rule files load as people save them, or the message names the file, the key and the fix."""

import json
import re
import tomllib
from pathlib import Path

import jsonschema
import msgspec
import pytest
import yaml

from streamward.cli.examples import run_examples
from streamward.config.load import builtin_rule_files, builtin_rules, load
from streamward.config.settings import Settings
from support.processes import invoke

ROOT = Path(__file__).parents[2]
EXAMPLE = ROOT / "config.example.yaml"
UPSTREAM = "upstreams: {main: {url: 'http://127.0.0.1:9/v1'}}\n"


def keys_of(shape):
    for field in getattr(shape, "fields", ()):
        yield field.encode_name
        yield from keys_of(field.type)
    wrapped = (getattr(shape, name, None) for name in ("type", "item_type", "value_type"))
    for inner in (*getattr(shape, "types", ()), *wrapped):
        yield from keys_of(inner) if inner else ()


def test_the_example_config_loads_with_no_variable_set_and_states_only_defaults():
    settings = load(EXAMPLE, environ={}).settings
    assert settings == Settings(upstreams=settings.upstreams)
    assert settings.timeouts.first_output is settings.timeouts.idle is None


def uncommented_example():
    return re.sub(r"(?m)^( *)# (?= *(- )?[a-z_0-9]+:( |$))", r"\1", EXAMPLE.read_text())


def test_the_example_config_shows_every_key_and_loads_with_all_of_them_uncommented(tmp_path):
    (file := tmp_path / "all.yaml").write_text(text := uncommented_example())
    (tmp_path / "private-ca.pem").touch()
    (tmp_path / "fleet.key").write_text("k")
    config = load(file, environ={"SPARE_KEY": "k", "MY_TOKEN": "t"})
    assert [target.model for target in config.plan("gpt-5").targets] == ["gpt-5", "qwen3"]
    assert set(keys_of(msgspec.inspect.type_info(Settings))) <= set(re.findall(r"(\w+):", text))


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("timeout: {idle: 5}", ["line 2: timeout:", "Did you mean `timeouts`?"]),
        ("idle: 5", ["line 2: idle:", "belongs under `timeouts:`"]),
        ("timeouts:\n  idle: 90s", ["line 3: timeouts.idle:", "no unit"]),
        ("timeouts:\n  idle: -1", ["line 3: timeouts.idle:", "> 0"]),
        ("timeouts:\n  idle: nan", ["line 3: timeouts.idle:", "must be a number"]),
        ("timeouts:\n\tidle: 5", ["line 3:", "spaces, not tabs"]),
        ("timeouts:\n  idle:5", ["timeouts:", "a space after each colon"]),
        ("limits: {request_mb: 10MB}", ["limits.request_mb:", "sizes in megabytes"]),
        ("retry: {attempts: 2.5}", ["retry.attempts:", "whole number"]),
        ("```yaml", ["line 2:", "Remove the ``` lines"]),
        ("timeouts:\u00a0\n  idle: 5", ["Line 2 has a no-break space"]),
        ("routes: [{model: “gpt-*”}]", ["routes[0].model[0]:", "Use straight ones"]),
        ("mode: guard\n---\nresume: off", ["line 4:", "Remove the `---`"]),
        ("mode: obsreve", ["mode:", "Did you mean `observe`?"]),
        ("mode: guard\nmode: observe", ["line 3: mode:", "given twice"]),
        ("guards: {repetition: maybe}", ["guards.repetition:", "`true` or `false`"]),
        ("routes:\n- model: *\n  to: main", ["line 3:", "in quotes"]),
        ("routes:\n- model: a\n  to: [mian]", ["line 4: routes[0].to[0]:", "Did you mean `main`?"]),
        ("rules: [absent.yaml]", ["rules[0]:", "there is no file", "config file's folder"]),
        ("rules: [~nobody-at-all/r.yaml]", ["rules[0]:", "there is no file"]),
        ("listen: localhost", ["listen:", "Write 127.0.0.1:8741"]),
        ("listen: 0.0.0.0:8741", ["listen:", "Set STREAMWARD_TOKEN"]),
        ("intercept: {hosts: ['http://x']}", ["intercept.hosts[0]:", "Write it like"]),
        ("upstreams:\n  a: {url: 'ftp://x'}", ["upstreams.a.url:", "Write it like"]),
        ("upstreams:\n  a: {provider: vllm}", ["upstreams.a:", "`url` is missing"]),
        ("upstreams:\n  a: {url: x, provider: vlm}", ["upstreams.a.provider:", "Did you mean `vllm`?"]),
        ("upstreams:\n  a: {url: x, api_key_env: ABSENT_KEY}", ["upstreams.a.api_key_env:", "ABSENT_KEY", "Export it"]),
        ("upstreams:\n  a: {url: x, api_key: sk-secret}", ["upstreams.a.api_key:", "`api_key_env`"]),
        ("upstreams:\n  a: {url: x, api_key_env: sk-secret}", ["upstreams.a.api_key_env:", "not the secret"]),
        ("upstreams:\n  a: {url: []}", ["upstreams.a.url:", "at least one URL"]),
        ("upstreams:\n  a: [x, 'ftp://y']", ["upstreams.a.url[1]:", "Write it like"]),
        ("upstreams:\n  a: {url: [x, y, z], api_key_env: [PATH, PATH]}", ["upstreams.a:", "3 URLs and 2 keys"]),
        ("upstreams: {a: [x, y], a.2: z}", ["upstreams.a.2:", "a member of `a`"]),
        ("upstreams:\n  a: {url: x, api_key_file: absent}", ["upstreams.a.api_key_file:", "there is no file"]),
        ("upstreams:\n  a: {url: x, api_key_file: mine.yaml}", ["upstreams.a.api_key_file:", "the key alone"]),
        (f"upstreams:\n  a: {{url: x, api_key_file: sk-secret{'1' * 30}}}", ["api_key_file:", "not the secret"]),
        (f"upstreams:\n  a: {{url: x, api_key_file: sk-secret{'1' * 300}}}", ["api_key_file:", "not the secret"]),
        (f"rules: {'a' * 300}.yaml", ["rules[0]:", "cannot be reached (File name too long)"]),
        ("upstreams:\n  a: {url: x, fields: {set: {tag: 0x_}}}", ["upstreams.a.fields.set.tag:", "in quotes"]),
        ("upstreams:\n  a: {url: x, headers: {X Team: a}}", ["upstreams.a.headers.X Team:", "not a header's name"]),
        ("upstreams:\n  a: {url: x, headers: {Content-Length: 1}}", ["headers.Content-Length:", "set by the proxy"]),
        ('upstreams:\n  a: {url: x, headers: {X-A: "a\\nb"}}', ["upstreams.a.headers.X-A:", "on one line"]),
        ("upstreams:\n  a: {url: x, headers: {X-A: '${ABSENT}'}}", ["upstreams.a.headers.X-A:", "ABSENT is not set"]),
        ("upstreams:\n  a: {url: x, fields: {set: {stream: true}}}", ["upstreams.a.fields:", "cannot change `stream`"]),
        ("routes: [{to: {upstream: main, fields: {rename: {a: input.b}}}}]", ["to[0].fields:", "change `input`"]),
        ("capture: mine.yaml/inside", ["line 2: capture:", "is not a folder"]),
        ("race: eager", ["line 2: race:", "Choose from"]),
        ("race: 2s", ["line 2: race:", "no unit"]),
        ("race: 0", ["line 2: race:", "> 0"]),
    ],
)
def test_a_mistake_in_a_config_names_the_file_the_key_and_the_fix(tmp_path, text, said):
    (file := tmp_path / "mine.yaml").write_text(("" if text.startswith("upstreams") else UPSTREAM) + text)
    result = invoke("check", "--offline", "--config", file)
    assert result.exit_code == 1
    for words in (str(file), *said):
        assert words in result.stderr
    assert "sk-secret" not in result.output


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("errors:\n- {name: a, class: ratelimit, words: x}", ["line 2: errors[0].class:", "`rate_limit`?"]),
        ("errors:\n- {name: a, class: auth}", ["line 2: errors[0]:", "give it `words`"]),
        ("errors:\n- {name: a, class: auth, status: 4011}", ["errors[0].status", "<= 599"]),
        ("tags:\n- {open: <a>}", ["tags[0]:", "`close` is missing"]),
        ("tags:\n- {open: [THINK], close: x}", ["tags[0].open:", "in quotes"]),
        ("errors:\n- {name: a, class: auth, words: x, examples: {body: &a [*a]}}", ["errors[0]", "holds itself"]),
        ("errors: " + "[" * 100_000, ["nesting depth"]),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_mistake_in_a_rule_file_names_the_file_the_key_and_the_fix(tmp_path, text, said):
    (tmp_path / "config.yaml").write_text(UPSTREAM + "rules: my-rules.yaml")
    (tmp_path / "my-rules.yaml").write_text(text)
    result = invoke("check", "--offline", "--config", tmp_path / "config.yaml")
    assert result.exit_code == 1
    for words in ("my-rules.yaml", *said):
        assert words in result.stderr


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: f"---\n{text}...\n".encode(),
        lambda text: f"---\n{text}---\n".encode(),
        lambda text: json.dumps(yaml.safe_load(text), indent="\t").encode(),
        lambda text: text.replace("first_output: 5", "First-Output: '5'").replace("off", "False").encode(),
    ],
)
def test_a_config_means_the_same_however_it_was_saved(tmp_path, saved):
    (file := tmp_path / "config.yaml").write_bytes(
        saved(UPSTREAM + "# café\ntimeouts: {first_output: 5}\nresume: off\n")
    )
    settings = load(file).settings
    assert (settings.timeouts.first_output, settings.resume, list(settings.upstreams)) == (5, "off", ["main"])


@pytest.mark.parametrize(
    ("written", "meant"), [("on", "on"), ("Off", "off"), ("false", "off"), ("0.8", 0.8), ("'2'", 2)]
)
def test_race_is_a_switch_or_a_time_at_the_top_and_in_a_route(tmp_path, written, meant):
    routes = f"routes: [{{model: own, race: {written}}}, {{model: other, race: 7}}, {{model: inherits}}]"
    (file := tmp_path / "config.yaml").write_text(f"{UPSTREAM}race: {written}\n{routes}")
    config = load(file)
    assert [config.plan(model).policy.race for model in ("own", "other", "inherits", "m")] == [meant, 7, meant, meant]


def test_a_routes_own_mode_wins_over_the_command_line_which_wins_over_the_top_level(tmp_path):
    (file := tmp_path / "config.yaml").write_text(
        f"{UPSTREAM}mode: guard\nroutes: [{{model: a, mode: guard}}, {{model: b}}]"
    )
    config = load(file, mode="observe")
    assert [config.plan(model).policy.mode for model in "abc"] == ["guard", "observe", "observe"]


@pytest.mark.parametrize(
    ("upstream", "is_local"),
    [
        ("{url: '127.0.0.1:9'}", True),
        ("{url: '127.0.0.1:9', provider: anthropic}", False),
        ("{url: 'llm.example.com', provider: vllm}", True),
        ("{url: 'llm.example.com'}", False),
    ],
)
def test_a_named_provider_says_whether_an_upstream_is_local_whatever_its_address(tmp_path, upstream, is_local):
    (file := tmp_path / "config.yaml").write_text(f"upstreams: {{main: {upstream}}}")
    (target,) = load(file).plan("m").targets
    assert target.is_local is is_local is any(allowance.local for allowance in target.allowances)


@pytest.mark.parametrize("file", builtin_rule_files(), ids=lambda file: file.name)
def test_every_example_in_a_built_in_rule_file_holds(file):
    trials = list(run_examples(file, builtin_rules()))
    sections = (section for section in yaml.safe_load(file.read_bytes()).values() if isinstance(section, list))
    assert len(trials) == sum(len(rule.get("examples", ())) for section in sections for rule in section)
    assert [problem for problem in trials if problem] == []


def validator(kind):
    schema = json.loads(invoke("schema", kind).stdout)
    jsonschema.Draft202012Validator.check_schema(schema)
    return jsonschema.Draft202012Validator(schema)


def test_the_schemas_accept_the_files_that_ship_and_refuse_mistakes():
    config, rules = validator("config"), validator("rules")
    config.validate(yaml.safe_load(uncommented_example()))
    config.validate({"listen": 9000, "resume": "off", "guards": {"probe": "off"}, "timeouts": None, "capture": False})
    for file in builtin_rule_files():
        rules.validate(yaml.safe_load(file.read_bytes()))
    assert not any(map(config.is_valid, [{"timeout": {}}, {"mode": "watch"}, {"retry": {"attempts": 0}}]))
    assert not rules.is_valid({"tags": [{"open": "<a>"}]})


def test_the_wheel_lists_every_package():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    found = {".".join(file.parent.relative_to(ROOT / "proxy").parts) for file in (ROOT / "proxy").rglob("*.py")}
    assert set(listed) == found | {"streamward.rules"}


@pytest.mark.parametrize("name", ["kubernetes.yaml", "kubernetes-replicas.yaml"])
def test_the_deployment_files_wait_longer_than_the_drain_that_they_configure(tmp_path, name):
    config_map, deployment, *_ = yaml.safe_load_all((ROOT / "deploy" / name).read_text())
    pod = deployment["spec"]["template"]["spec"]
    proxy = pod.get("initContainers", pod["containers"])[0]
    (tmp_path / "provider-key").write_text("secret")
    text = config_map["data"]["config.yaml"].replace("/etc/streamward-keys/", "")
    (file := tmp_path / "config.yaml").write_text(text)
    config = load(file, environ={variable["name"]: "secret" for variable in proxy["env"]})
    assert config.port == proxy["ports"][0]["containerPort"]
    assert config.settings.limits.drain < pod["terminationGracePeriodSeconds"]
    stop_timeout = re.search(r"TimeoutStopSec=(\d+)", (ROOT / "deploy/streamward.service").read_text())
    assert Settings().limits.drain < int(stop_timeout[1])


def test_a_whole_number_may_have_an_exponent(tmp_path):
    (file := tmp_path / "config.yaml").write_text(UPSTREAM + "limits: {wasted_tokens: 2e6}")
    assert load(file, environ={}).settings.limits.wasted_tokens == 2_000_000
