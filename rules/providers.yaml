# A provider is known by `provider:` in the config, else by its host. Its response headers only suggest
# how to word a prefill, which a proof request then tests.
providers:
  - {name: openai, hosts: [api.openai.com], api: [responses, chat], keys: ["sk-proj-*", "sk-svcacct-*", "sk-admin-*", "sk-*T3BlbkFJ*"]}
  - {name: azure, hosts: ["*.openai.azure.com", "*.cognitiveservices.azure.com", "*.services.ai.azure.com"], key_header: api-key}
  - {name: gemini, hosts: [generativelanguage.googleapis.com], api: [chat], keys: ["AIza*"]}
  - {name: xai, hosts: [api.x.ai], keys: ["xai-*"]}
  - {name: together, hosts: [api.together.xyz, api.together.ai], api: [chat]}
  - {name: fireworks, hosts: [api.fireworks.ai], keys: ["fw_*"]}
  - {name: perplexity, hosts: [api.perplexity.ai], keys: ["pplx-*"]}
  - {name: huggingface, hosts: [router.huggingface.co], router: true, keys: ["hf_*"]}
  - {name: chatgpt, hosts: [chatgpt.com]}
  - {name: opencode, hosts: [opencode.ai], router: true}
  - {name: zai, hosts: [api.z.ai, open.bigmodel.cn]}
  - {name: minimax, hosts: [api.minimax.io, api.minimaxi.com], history: inline, parses_reasoning: true}
  - {name: groq, hosts: [api.groq.com], api: [chat, responses], history: rename, parses_reasoning: true, keys: ["gsk_*"]}
  - {name: cerebras, hosts: [api.cerebras.ai], api: [chat], history: rename, keys: ["csk-*"]}
  - {name: nvidia, hosts: [integrate.api.nvidia.com], api: [chat], calls_end_unannounced: true, keys: ["nvapi-*"]}
  - {name: lmstudio, hosts: ["localhost:1234", "127.0.0.1:1234"], local: true}

  - name: anthropic
    keys: ["sk-ant-*"]
    hosts: [api.anthropic.com]
    api: [messages, chat]
    prefill:
      strict: true
      trim: true
      except_models: ["*-4-[6-9]*", "*-4.[6-9]*", "claude-*[a-z]-[5-9]*", "*mythos*"]
  - name: deepseek
    hosts: [api.deepseek.com]
    parses_reasoning: true
    queue: {comment: keep-alive, up_to: 660}
    needs_reasoning: true
    prefill: {strict: true, message: {prefix: true}, base_path: /beta, except_with_tools: true}
  - name: mistral
    hosts: [api.mistral.ai, codestral.mistral.ai]
    api: [chat]
    history: drop
    prefill: {strict: true, message: {prefix: true}}
  - name: moonshot
    hosts: [api.moonshot.ai, api.moonshot.cn]
    parses_reasoning: true
    needs_reasoning: true
    prefill: {strict: true, message: {partial: true}}
  - name: qwen
    hosts: ["dashscope*.aliyuncs.com"]
    parses_reasoning: true
    prefill: {message: {partial: true}}
  - name: openrouter
    keys: ["sk-or-*"]
    hosts: [openrouter.ai]
    router: true
    parses_reasoning: true
  - name: vllm
    headers: {server: uvicorn}
    local: true
    prefill: {request: {continue_final_message: true, add_generation_prompt: false}}
  - name: sglang
    local: true
    prefill: {request: {continue_final_message: true}}
  - name: llamacpp
    headers: {server: llama.cpp*}
    local: true
    prefill: {trim: true}
  - name: ollama
    hosts: ["*:11434"]
    local: true
    prefill: {trim: true}
    truncation:
      fingerprint: fp_ollama
      errors: [no user query found]
      advice: "Raise Ollama's context length: start it with OLLAMA_CONTEXT_LENGTH=32768, or set options.num_ctx in requests to /api/chat."
