# Markers of reasoning that a model writes into its answer. Letter case does not matter.
tags:
  - open: <think>
    close: </think>
    until: [<tool_call>, <|tool_calls_section_begin|>, <｜tool▁calls▁begin｜>, <minimax:tool_call>]
    examples:
      - {text: "<think>\nTwo and two.</think>\n\nFour.", reasoning: Two and two., answer: Four.}
      - {text: "<think>Look it up.<tool_call>{}", reasoning: Look it up., answer: "<tool_call>{}"}
      - {text: "Write `<think>` first.", answer: "Write `<think>` first."}
  - {open: <thinking>, close: </thinking>, plain: true}
  - {open: <reasoning>, close: </reasoning>, plain: true}
  - {open: <thought>, close: </thought>, plain: true}
  - {open: <REASONING_SCRATCHPAD>, close: </REASONING_SCRATCHPAD>}
  - {open: <思考>, close: </思考>, plain: true}
  - {open: <反思>, close: </反思>, plain: true}
  - {open: <推理>, close: </推理>, plain: true}
  - {open: <推敲>, close: </推敲>, plain: true}
  - {open: ◁think▷, close: ◁/think▷}                                          # Kimi
  - {open: <|open|>think<|sep|>, close: <|close|>think<|sep|>}                # Kimi K3
  - {open: <mm:think>, close: </mm:think>}                                    # MiniMax M3
  - {open: "[THINK]", close: "[/THINK]", until: ["[TOOL_CALLS]"]}             # Magistral
  - {open: <seed:think>, close: </seed:think>, until: [<seed:tool_call>]}     # Seed-OSS
  - {open: <|channel>thought, close: <channel|>}                              # Gemma 4
  - {open: <|START_THINKING|>, close: <|END_THINKING|>}                       # Cohere
  - {open: <ernie:think>, close: </ernie:think>}                              # ERNIE 5.5
  - {open: <|inner_prefix|>, close: <|inner_suffix|>}                         # Apertus
  - {open: <|plamo:begin_think:plamo|>, close: <|plamo:end_think:plamo|>}     # PLaMo 3
  - {open: <ifm|think>, close: </ifm|think>}                                  # K2 Horizon
  - {open: <ifm|think_fast>, close: </ifm|think_fast>}
  - {open: <ifm|think_faster>, close: </ifm|think_faster>}
  - {open: to=self<|message|>, close: <|eom|>}                                # Muse

  - open: <|channel|>analysis<|message|>                                      # gpt-oss
    close: <|end|>
    then: [<|start|>assistant, <|channel|>final<|message|>]
    examples:
      - text: <|channel|>analysis<|message|>Easy.<|end|><|start|>assistant<|channel|>final<|message|>Four.
        reasoning: Easy.
        answer: Four.
  - open: analysis                                                            # gpt-oss with its special tokens stripped
    close: assistantfinal
    needs_closer: true
    models: ["*gpt-oss*"]
    examples:
      - {model: gpt-oss-20b, text: analysisEasy.assistantfinalFour., reasoning: Easy., answer: Four.}
      - {model: gpt-oss-20b, text: Analysis shows four., answer: Analysis shows four.}
  - {open: "Here is my thought process:", close: "Here is my response:", needs_closer: true, models: ["*granite*"]}
  - {open: "Here's my thought process:", close: "Here's my response:", needs_closer: true, models: ["*granite*"]}
