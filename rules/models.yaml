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

  # These lose the thread unless their thoughts come back as they wrote them.
  - match: ["*minimax-m2*"]
    history: inline

# Literal replacements in the answer. Only wrappers that are never content are built in.
rewrites:
  - find: <|START_RESPONSE|>
    models: ["*command-*"]
    examples:
      - {model: command-a, text: <|START_RESPONSE|>Four.<|END_RESPONSE|>, answer: Four.}
  - {find: <|END_RESPONSE|>, models: ["*command-*"]}
  - {find: <|START_TEXT|>, models: ["*command-*"]}
  - {find: <|END_TEXT|>, models: ["*command-*"]}
