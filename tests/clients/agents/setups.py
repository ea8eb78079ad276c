"""Each agent as its own manual sets it up, with update checks and analytics off. Nothing here mentions the proxy."""

import json
import platform
from dataclasses import dataclass, field

from clients.agents.task import FOLLOW_UP, KEY, PROMPT

#: In the check's own network, all of these names lead to the scripted provider on loopback.
OPENAI, ANTHROPIC, COMPANY, AZURE = "api.openai.com", "api.anthropic.com", "llm.example", "tides.openai.azure.com"
GOOGLE = "generativelanguage.googleapis.com"
HOSTS = (OPENAI, ANTHROPIC, COMPANY, AZURE, GOOGLE, "chatgpt.com")  # Codex asks the last for its list of models
LOCAL_PORT = 11434
LOCAL = f"http://localhost:{LOCAL_PORT}"
# No install script is run, so a native program stays in the package for its processor.
_PROCESSOR = "arm64" if platform.machine() == "aarch64" else "x64"


@dataclass(frozen=True)
class Setup:
    """One way to set an agent up. `{installed}` in the command is the folder of the pinned agents.

    Files are relative to the scratch home, which is `{home}` in them. The one named `typed` is the standard input.
    """

    name: str
    package: str
    #: Where its turns must arrive, less any query.
    url: str
    command: tuple[str, ...]
    variables: dict[str, str]
    files: dict[str, str] = field(default_factory=dict)
    has_tools: bool = True
    #: `run` knows the agent, and so gives its shell commands their old variables back.
    is_known: bool = True


def claude(name, base_url=None):
    command = f"{{installed}}/node_modules/@anthropic-ai/claude-code-linux-{_PROCESSOR}/claude", "-p", PROMPT
    quiet = {"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1", "DISABLE_AUTOUPDATER": "1", "DISABLE_TELEMETRY": "1"}
    settings = {"permissions": {"allow": ["Bash"], "defaultMode": "default"}, "env": {"ANTHROPIC_API_KEY": KEY}}
    settings["env"] |= {"ANTHROPIC_BASE_URL": base_url} if base_url else {}
    url, files = f"{base_url or f'https://{ANTHROPIC}'}/v1/messages", {".claude/settings.json": json.dumps(settings)}
    return Setup(name, "@anthropic-ai/claude-code", url, command, quiet, files)


def codex(name, base_url=None, built_in=False, with_daemon=False):
    features = "apps daemon_updates in_app_updates plugins remote_plugin" + (
        "" if with_daemon else " daemon_auto_start"
    )
    lines = ['model = "tides"', 'approval_policy = "never"', 'sandbox_mode = "danger-full-access"']
    lines += ["check_for_update_on_startup = false", "analytics.enabled = false", "feedback.enabled = false"]
    lines += ['otel.metrics_exporter = "none"', *(f"features.{feature} = false" for feature in features.split())]
    if built_in:  # it tries a WebSocket first
        lines += [f'openai_base_url = "{base_url}"']
    elif base_url:
        lines += ['model_provider = "ours"', "[model_providers.ours]", 'name = "Ours"', f'base_url = "{base_url}"']
        lines += ['env_key = "CODEX_API_KEY"']
    command = "{installed}/node_modules/.bin/codex", "exec", "--skip-git-repo-check", PROMPT
    url, files = f"{base_url or f'https://{OPENAI}/v1'}/responses", {".codex/config.toml": "\n".join(lines)}
    return Setup(name, "@openai/codex", url, command, {"CODEX_API_KEY": KEY}, files)


def _opencode(name, base_url=None):
    quiet = {f"OPENCODE_DISABLE_{what}": "1" for what in ("AUTOUPDATE", "MODELS_FETCH", "LSP_DOWNLOAD")}
    settings = {"share": "disabled", "model": "anthropic/claude-sonnet-4-5"}
    url, variables = f"https://{ANTHROPIC}/v1/messages", quiet | {"ANTHROPIC_API_KEY": KEY}
    if base_url:
        ours = {"npm": "@ai-sdk/openai-compatible", "options": {"baseURL": base_url, "apiKey": KEY}}
        settings |= {"model": "ours/tides", "provider": {"ours": ours | {"models": {"tides": {}}}}}
        url, variables = f"{base_url}/chat/completions", quiet
    command = f"{{installed}}/node_modules/opencode-linux-{_PROCESSOR}/bin/opencode", "run", PROMPT
    return Setup(name, "opencode-ai", url, command, variables, {".config/opencode/opencode.json": json.dumps(settings)})


def _aider(name, base_url):
    command = ("{installed}/aider/bin/aider", "--openai-api-base", base_url, "--openai-api-key", KEY)
    command += ("--model", "openai/tides", "--no-git", "--no-check-update", "--no-analytics", "--no-pretty")
    command += ("--no-show-model-warnings", "--no-show-release-notes", "--no-fancy-input")
    files = {"typed": f"{PROMPT}\n{FOLLOW_UP}\n"}
    # The key of another vendor is in the environment, as it would be on a developer's machine.
    variables = {"LITELLM_LOCAL_MODEL_COST_MAP": "True", "OPENAI_API_KEY": "sk-proj-dummy"}
    return Setup(name, "aider-chat", f"{base_url}/chat/completions", command, variables, files, has_tools=False)


def _qwen(name, base_url):
    settings = {
        "security": {"auth": {"selectedType": "openai"}},
        "general": {"enableAutoUpdate": False},
        "privacy": {"usageStatisticsEnabled": False},
        "memory": dict.fromkeys(("enableManagedAutoMemory", "enableManagedAutoDream", "enableAutoSkill"), False),
    }
    dotenv = f"OPENAI_BASE_URL={base_url}\nOPENAI_API_KEY={KEY}\nOPENAI_MODEL=tides\n"
    command = "{installed}/node_modules/.bin/qwen", "--yolo", PROMPT
    files = {".qwen/settings.json": json.dumps(settings), "work/.qwen/.env": dotenv}
    return Setup(name, "@qwen-code/qwen-code", f"{base_url}/chat/completions", command, {}, files)


def _gemini(name, base_url=None):
    settings = {
        "security": {"auth": {"selectedType": "gemini-api-key"}, "folderTrust": {"enabled": False}},
        "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
        "privacy": {"usageStatisticsEnabled": False},
        "telemetry": {"enabled": False},
        "tools": {"useRipgrep": False},  # it would download one
    }
    model, variables = "gemini-3-flash-preview", {"GEMINI_API_KEY": KEY}
    variables |= {"GOOGLE_GEMINI_BASE_URL": base_url} if base_url else {}
    command = "{installed}/node_modules/.bin/gemini", "--yolo", "--model", model, "--prompt", PROMPT
    url = f"{base_url or f'https://{GOOGLE}'}/v1beta/models/{model}:streamGenerateContent"
    return Setup(name, "@google/gemini-cli", url, command, variables, {".gemini/settings.json": json.dumps(settings)})


def _pi(name, base_url=None):
    command = "{installed}/node_modules/.bin/pi", "--print", "--model"
    variables = {"PI_OFFLINE": "1", "PI_TELEMETRY": "0"}
    package = "@earendil-works/pi-coding-agent"
    if not base_url:
        command += ("anthropic/claude-sonnet-4-5", PROMPT)
        return Setup(name, package, f"https://{ANTHROPIC}/v1/messages", command, variables | {"ANTHROPIC_API_KEY": KEY})
    ours = {"baseUrl": base_url, "api": "openai-completions", "apiKey": KEY, "models": [{"id": "tides"}]}
    files = {".pi/agent/models.json": json.dumps({"providers": {"ours": ours}})}
    return Setup(name, package, f"{base_url}/chat/completions", (*command, "ours/tides", PROMPT), variables, files)


def _continue(name, base_url):
    model = {"name": "Tides", "provider": "openai", "model": "tides", "apiBase": base_url, "apiKey": KEY}
    config = {"name": "Ours", "version": "1.0.0", "schema": "v1", "models": [model | {"capabilities": ["tool_use"]}]}
    command = "{installed}/node_modules/.bin/cn", "--config", "../.continue/config.yaml", "--auto", "--print", PROMPT
    quiet = {"CONTINUE_METRICS_ENABLED": "0", "CONTINUE_CLI_ENABLE_TELEMETRY": "0", "CONTINUE_CLI_AUTO_UPDATED": "true"}
    files = {".continue/config.yaml": json.dumps(config)}
    return Setup(name, "@continuedev/cli", f"{base_url}/chat/completions", command, quiet, files)


def _script(name, package, url, script, *arguments, has_tools=True, **variables):
    command = "{installed}/venv/bin/python", f"{{installed}}/{script}", *arguments
    return Setup(name, package, url, command, variables, has_tools=has_tools, is_known=False)


SETUPS = (
    claude("claude-default"),
    claude("claude-https", f"https://{COMPANY}"),
    claude("claude-local", LOCAL),
    codex("codex-default"),
    codex("codex-https", f"https://{COMPANY}/v1"),
    codex("codex-local", f"{LOCAL}/v1"),
    codex("codex-base-url", f"{LOCAL}/v1", built_in=True),
    _opencode("opencode-default"),
    _opencode("opencode-https", f"https://{COMPANY}/v1"),
    _opencode("opencode-local", f"{LOCAL}/v1"),
    _aider("aider-https", f"https://{COMPANY}/v1"),
    _aider("aider-local", f"{LOCAL}/v1"),
    _qwen("qwen-https", f"https://{COMPANY}/v1"),
    _qwen("qwen-local", f"{LOCAL}/v1"),
    _gemini("gemini-default"),
    _gemini("gemini-local", LOCAL),
    _pi("pi-default"),
    _pi("pi-local", f"{LOCAL}/v1"),
    _continue("continue-https", f"https://{COMPANY}/v1"),
    _continue("continue-local", f"http://127.0.0.1:{LOCAL_PORT}/v1"),  # it would write localhost so itself
    _script(
        "pydantic-ai-openai",
        "pydantic-ai-slim",
        f"https://{OPENAI}/v1/responses",
        *("with_pydantic_ai.py", "openai:gpt-5", PROMPT),
        OPENAI_API_KEY=KEY,
    ),
    _script(
        "pydantic-ai-anthropic",
        "pydantic-ai-slim",
        f"https://{ANTHROPIC}/v1/messages",
        *("with_pydantic_ai.py", "anthropic:claude-sonnet-4-6", PROMPT),
        ANTHROPIC_API_KEY=KEY,
    ),
    _script(
        "openai-agents",
        "openai-agents",
        f"https://{OPENAI}/v1/responses",
        *("with_openai_agents.py", PROMPT),
        OPENAI_API_KEY=KEY,
        OPENAI_AGENTS_DISABLE_TRACING="1",
    ),
    _script(
        "azure",
        "openai",
        f"https://{AZURE}/openai/deployments/tides/chat/completions",
        *("with_azure.py", PROMPT, FOLLOW_UP),
        has_tools=False,
        AZURE_OPENAI_ENDPOINT=f"https://{AZURE}",
        AZURE_OPENAI_API_KEY=KEY,
    ),
)
