# The default timeouts are first_output 180, idle 90 and non_streamed 1800 seconds.
# Every allowance that applies can raise them, and the largest wins. None touches a timeout that the config sets.
allowances:
  - {name: prompt-over-50k, prompt_tokens: 50000, first_output: 300, idle: 120}
  - {name: prompt-over-100k, prompt_tokens: 100000, first_output: 420, idle: 180}
  - {name: prompt-over-250k, prompt_tokens: 250000, first_output: 600, idle: 240}

  # Some servers send nothing until a whole tool call is written; one such silence lasted 329 s.
  - {name: tools, tools: true, first_output: 420, idle: 420}

  - {name: reasoning-requested, reasoning: true, first_output: 600, idle: 300, non_streamed: 3600}
  - name: reasoning-model
    models: ["o[1-9]*", "*/o[1-9]*", "*gpt-[5-9]*", "*reason*", "*thinking*", "*deepseek-r1*", "*deepseek-v[4-9]*", "*qwq*",
             "*grok-[4-9]*", "*gemini-2.5*", "*gemini-[3-9]*", "*opus*", "*nemotron*", "*magistral*", "*deep-research*"]
    first_output: 600
    idle: 300
    non_streamed: 3600

  # A local server can take 20 minutes over a prompt, and a retry would only start that again.
  - {name: local, local: true, first_output: 1800, idle: 300, non_streamed: 7200}
  - {name: local-large-prompt, local: true, prompt_tokens: 100000, first_output: 3600}
