# The programs that `streamward run` knows. An API is guarded if a dialect takes its path, and is otherwise reported as
# not guarded. In `files`, {NAME} is a variable, and a path that needs an unset one is skipped.
agents:
  - name: Claude Code
    commands: [claude, claude.exe, "*/claude/versions/*", "*@anthropic-ai/claude-code*"]
    apis:
      - {url: "https://api.anthropic.com/v1/messages"}
      - {url: "https://*.services.ai.azure.com/anthropic/v1/messages", when: [CLAUDE_CODE_USE_FOUNDRY]}
      - {url: "https://bedrock-mantle.*.api.aws/anthropic/v1/messages", when: [CLAUDE_CODE_USE_MANTLE]}
      - url: "https://*aiplatform.googleapis.com/v1/projects/P/locations/L/publishers/anthropic/models/M:streamRawPredict"
        when: [CLAUDE_CODE_USE_VERTEX]
      - url: "https://bedrock-runtime.*.amazonaws.com/model/M/invoke-with-response-stream"
        when: [CLAUDE_CODE_USE_BEDROCK]
    files:
      - "{CLAUDE_CONFIG_DIR}/settings.json"
      - ~/.claude/settings.json
      - .claude/settings.json
      - .claude/settings.local.json
      - /etc/claude-code/managed-settings.json
      - /Library/Application Support/ClaudeCode/managed-settings.json
    file_options: [--settings]
    url_keys: [ANTHROPIC_BASE_URL, ANTHROPIC_AWS_BASE_URL, ANTHROPIC_FOUNDRY_BASE_URL, ANTHROPIC_VERTEX_BASE_URL,
               ANTHROPIC_BEDROCK_MANTLE_BASE_URL]
    network_keys: [HTTPS_PROXY, https_proxy, NODE_EXTRA_CA_CERTS, CLAUDE_CODE_CLIENT_CERT]
    ca_variables: [NODE_EXTRA_CA_CERTS]
    shell_script_variable: CLAUDE_ENV_FILE
    daemon_arguments: [--bg, --background, agents, attach, respawn, daemon]
    examples:
      - command: claude
        files: {.env: "OPENAI_BASE_URL=http://localhost:3000/v1"}
        guarded: ["https://api.anthropic.com/v1/messages"]
        unguarded: ["https://api.openai.com/v1/responses", "http://localhost:3000/v1/chat/completions"]
      - command: npx -y @anthropic-ai/claude-code@latest --settings local.json
        files: {local.json: '{"env": {"ANTHROPIC_BASE_URL": "http://localhost:8080"}}'}
        guarded: ["http://localhost:8080/v1/messages"]
        unguarded: ["http://localhost:8081/v1/messages"]
      - command: claude
        environment: {CLAUDE_CODE_USE_VERTEX: "1"}
        guarded: ["https://us-east5-aiplatform.googleapis.com/v1/projects/p/locations/us-east5/publishers/anthropic/models/m:streamRawPredict"]
      - {command: claude --bg hello, unguarded: ["https://api.anthropic.com/v1/messages"]}

  - name: Codex
    commands: [codex, "codex-*-unknown-linux-*", "codex-*-apple-darwin", "*@openai/codex*"]
    apis:
      - {url: "https://api.openai.com/v1/responses"}
      - {url: "https://chatgpt.com/backend-api/codex/responses"}
      - {url: "http://localhost:11434/v1/responses", when: [--oss, ollama]}
      - {url: "http://localhost:1234/v1/responses", when: [--oss, lmstudio]}
    files:
      - "{CODEX_HOME}/*config.toml"
      - ~/.codex/*config.toml
      - .codex/config.toml
      - /etc/codex/*config.toml
    url_keys: [base_url, openai_base_url, chatgpt_base_url, CODEX_OSS_BASE_URL]
    ca_variables: [CODEX_CA_CERTIFICATE]
    no_daemon_option: --no-daemon
    daemon_arguments: [--remote, --cloud, agents, queue, remote-control]
    examples:
      - command: codex
        files: {.codex/work.config.toml: "[model_providers.corp]\nbase_url = 'https://llm.example/v1'"}
        guarded: ["https://api.openai.com/v1/responses", "https://llm.example/v1/responses"]
        unguarded: ["https://api.anthropic.com/v1/messages", "http://localhost:11434/v1/responses"]
      - {command: codex --oss, guarded: ["http://127.0.0.1:11434/v1/responses"]}

  - name: opencode
    commands: [opencode, .opencode, opencode.exe, "opencode-ai*"]
    any_provider: true
    apis:
      - &copilot {url: "https://api*.githubcopilot.com/chat/completions"}
      - &vercel {url: "https://ai-gateway.vercel.sh/v1/chat/completions"}
      - &kimi {url: "https://api.kimi.com/coding/v1/messages"}
      - &lmstudio {url: "http://localhost:1234/v1/chat/completions", when: [lmstudio, lm_studio]}
      - &bedrock {url: "https://bedrock-runtime.*.amazonaws.com/model/M/converse-stream", when: [bedrock]}
    files:
      - "{OPENCODE_CONFIG}"
      - "{OPENCODE_CONFIG_DIR}/opencode.json*"
      - "{XDG_CONFIG_HOME}/opencode/opencode.json*"
      - ~/.config/opencode/opencode.json*
      - .opencode/opencode.json*
      - opencode.json*
    url_keys: [baseURL, OPENAI_BASE_URL, ANTHROPIC_BASE_URL]
    ca_variables: [NODE_EXTRA_CA_CERTS]
    daemon_arguments: [--attach, attach]
    examples:
      - command: opencode
        files: {opencode.jsonc: '{"provider": {"ours": {"options": {"baseURL": "http://gpu.example:8000/v1"}}}}'}
        guarded: ["https://openrouter.ai/api/v1/chat/completions", "http://gpu.example:8000/v1/chat/completions"]
        unguarded: ["http://localhost:8000/v1/chat/completions"]

  - name: aider
    commands: [aider, "aider-chat*"]
    any_provider: true
    apis:
      - &ollama {url: "http://localhost:11434/api/chat", when: [ollama]}
      - *lmstudio
      - *copilot
      - *bedrock
    files: [~/.env, .env, ~/.aider.conf.yml, .aider.conf.yml, ~/.aider.model.settings.yml, .aider.model.settings.yml]
    file_options: [--config, -c, --env-file, --model-settings-file]
    url_keys: ["*openai-api-base", api_base, AIDER_OPENAI_API_BASE, OPENAI_BASE_URL, ANTHROPIC_BASE_URL,
               OPENAI_API_BASE, ANTHROPIC_API_BASE, AZURE_API_BASE, OLLAMA_API_BASE, LM_STUDIO_API_BASE,
               DEEPSEEK_API_BASE, GEMINI_API_BASE, OPENROUTER_API_BASE, HOSTED_VLLM_API_BASE, LITELLM_PROXY_API_BASE]
    network_keys: [HTTPS_PROXY, https_proxy, SSL_CERT_FILE, --no-verify-ssl]
    ca_variables: [SSL_CERT_FILE]
    examples:
      - command: python3 -m aider --openai-api-base http://localhost:8080/v1
        files: {.env: "NEXT_PUBLIC_API_BASE=http://localhost:3000"}
        guarded: ["http://localhost:8080/v1/chat/completions", "https://api.deepseek.com/chat/completions"]
        unguarded: ["http://localhost:3000/v1/chat/completions"]

  - name: Qwen Code
    commands: [qwen, "*@qwen-code/qwen-code*"]
    any_provider: true
    apis:
      - {url: "https://*.dashscope.aliyuncs.com/v1/chat/completions"}
      - {url: "https://*.maas.aliyuncs.com/compatible-mode/v1/chat/completions"}
      - {url: "https://api-inference.modelscope.cn/v1/chat/completions"}
    files:
      - "{QWEN_HOME}/settings.json"
      - "{QWEN_HOME}/.env"
      - "{QWEN_CODE_SYSTEM_SETTINGS_PATH}"
      - ~/.qwen/settings.json
      - ~/.qwen/.env
      - ~/.env
      - .qwen/settings.json
      - .qwen/.env
      - .env
    url_keys: [baseUrl, --openai-base-url, OPENAI_BASE_URL, ANTHROPIC_BASE_URL]
    network_keys: [--proxy, proxy]
    ca_variables: [NODE_EXTRA_CA_CERTS]
    examples:
      - command: qwen
        files: {.qwen/.env: "OPENAI_BASE_URL=https://llm.example/v1"}
        guarded: ["https://llm.example/v1/chat/completions", "https://coding.dashscope.aliyuncs.com/v1/chat/completions"]

  - name: Gemini CLI
    commands: [gemini, "*@google/gemini-cli*"]
    apis:
      - {url: "https://generativelanguage.googleapis.com/v1beta/models/M:streamGenerateContent"}
      - {url: "https://cloudcode-pa.googleapis.com/v1internal:streamGenerateContent", when: [oauth-personal, GOOGLE_GENAI_USE_GCA]}
      - url: "https://*aiplatform.googleapis.com/v1beta1/publishers/google/models/M:streamGenerateContent"
        when: [vertex-ai, GOOGLE_GENAI_USE_VERTEXAI]
    files:
      - "{GEMINI_CLI_HOME}/.gemini/settings.json"
      - "{GEMINI_CLI_HOME}/.gemini/.env"
      - "{GEMINI_CLI_SYSTEM_SETTINGS_PATH}"
      - ~/.gemini/settings.json
      - ~/.gemini/.env
      - ~/.env
      - .gemini/settings.json
      - .gemini/.env
      - .env
    url_keys: [GOOGLE_GEMINI_BASE_URL, GOOGLE_VERTEX_BASE_URL]
    ca_variables: [NODE_EXTRA_CA_CERTS]
    examples:
      - command: gemini
        environment: {OPENAI_BASE_URL: "https://llm.example/v1", GOOGLE_GEMINI_BASE_URL: "http://localhost:4000"}
        guarded:
          - https://generativelanguage.googleapis.com/v1beta/models/gemini-3-pro:streamGenerateContent
          - http://localhost:4000/v1beta/models/gemini-3-pro:streamGenerateContent
        unguarded: ["https://llm.example/v1/chat/completions", "https://api.openai.com/v1/responses"]

  - name: pi
    commands: [pi, "*/pi-coding-agent*"]
    any_provider: true
    apis: [*copilot, *vercel, *kimi, *bedrock]
    files: ["{PI_CODING_AGENT_DIR}/models.json", "{PI_CODING_AGENT_DIR}/settings.json", ~/.pi/agent/models.json,
            ~/.pi/agent/settings.json]
    url_keys: [baseUrl, AZURE_OPENAI_BASE_URL, LLAMA_BASE_URL]
    ca_variables: [NODE_EXTRA_CA_CERTS]
    examples:
      - command: pi
        files: {.pi/agent/models.json: '{"providers": {"ollama": {"baseUrl": "http://localhost:11434/v1"}}}'}
        guarded: ["http://localhost:11434/v1/chat/completions", "https://api.anthropic.com/v1/messages"]

  - name: Continue
    commands: [cn, "*@continuedev/cli*"]
    any_provider: true
    apis:
      - {url: "https://api.continue.dev/model-proxy/v1/chat/completions"}
      - {url: "http://localhost:11434/v1/chat/completions", when: [ollama]}
      - *lmstudio
      - *bedrock
    files: ["{CONTINUE_GLOBAL_DIR}/config.yaml", ~/.continue/config.yaml]
    file_options: [--config]
    url_keys: [apiBase]
    network_keys: [proxy, caBundlePath, certificatePath]
    ca_variables: [NODE_EXTRA_CA_CERTS]
    examples:
      - command: cn --config team.yaml
        files: {team.yaml: "models:\n  - provider: openai\n    apiBase: https://llm.example/v1"}
        guarded: ["https://llm.example/v1/chat/completions"]

  - name: Java
    commands: [java, kotlin, scala, jbang, mvn, mvnw, gradle, gradlew, sbt]
    ignores_proxy: true
    examples:
      - {command: java -jar app.jar, unguarded: ["https://api.openai.com/v1/responses"]}
