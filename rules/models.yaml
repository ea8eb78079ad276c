# What particular models do. For each key, the first matching entry that gives it wins.
models:
  # The chat template opens the block, so the output shows only its closer.
  - match: ["*deepseek-r1*", "*qwq*", "*qwen*3*thinking*", "*minimax-m2*", "*step-3*", "*step3*", "*kimi-k2*thinking*", "*kimi-k2.5*"]
    closer_only: hold
    examples:
      - {model: deepseek-r1, text: "Two and two.</think>\n\nFour.", reasoning: Two and two., answer: Four.}
      - {model: deepseek-r1, text: Four., answer: Four.}
  - match: ["*command-a*reasoning*"]
    closer_only: hold
    closer: <|END_THINKING|>
    examples:
      - {model: command-a-reasoning, text: Easy.<|END_THINKING|>Four., reasoning: Easy., answer: Four.}

  # These lose the thread unless their thoughts come back as they wrote them.
  - match: ["*minimax-m2*"]
    history: inline

  # For the context gauge only. An upstream's own `context_window` comes first.
  - {match: ["gpt-4o*", "gpt-4-turbo*", "openai/gpt-4o*"], context_window: 128000}
  - {match: ["gpt-4.1*", "openai/gpt-4.1*"], context_window: 1047576}
  - {match: [gpt-5, "gpt-5-mini*", "gpt-5-nano*", "gpt-5-codex*", "gpt-5.1", "gpt-5.2", "gpt-5.[12]-codex*"], context_window: 400000}
  - {match: ["o3*", "o4-mini*"], context_window: 200000}
  - {match: ["*claude-3*", "*claude-haiku-4*", "*claude-sonnet-4-5*", "*claude-opus-4-[15]*"], context_window: 200000}
  - {match: ["*gemini-2.5-pro*", "*gemini-2.5-flash", "*gemini-2.5-flash-lite*"], context_window: 1048576}

# Literal replacements in the answer. Only wrappers that are never content are built in.
rewrites:
  - find: <|START_RESPONSE|>
    models: ["*command-*"]
    examples:
      - {model: command-a, text: <|START_RESPONSE|>Four.<|END_RESPONSE|>, answer: Four.}
  - {find: <|END_RESPONSE|>, models: ["*command-*"], examples: [{model: command-a, text: Four.<|END_RESPONSE|>, answer: Four.}]}
  - {find: <|START_TEXT|>, models: ["*command-*"], examples: [{model: command-a, text: <|START_TEXT|>Four., answer: Four.}]}
  - {find: <|END_TEXT|>, models: ["*command-*"], examples: [{model: command-a, text: Four.<|END_TEXT|>, answer: Four.}]}
