# How each family of models writes a tool call as text. docs/tool-calls.md explains the templates.
# Every example is a reply to a request that offers `shell`, with a string `command` and an integer `timeout`.
call_formats:
  - name: hermes                                                              # also Qwen 2.5 and 3, SmolLM, Granite
    # A server that stops at the closer leaves it out, and Granite 3.1 has none.
    call: [<tool_call> $object </tool_call>, <tool_call> $object]
    # LongCat; Nemotron; Hunyuan A13B and Apriel.
    spellings: {tool_call: [longcat_tool_call, TOOLCALL, tool_calls]}
    examples:
      - text: "I will look.\n<tool_call>\n{\"name\": \"shell\", \"arguments\": {\"command\": \"ls\"}}\n</tool_call>"
        answer: "I will look.\n"
        calls: &ls [{command: ls}]
      - text: '<tool_call>[{"name": "shell", "arguments": {"command": "ls"}}]</tool_call>'
        calls: *ls
      - {text: '<tool_call> [{"name": "shell", "arguments": {"command": "ls"}}]', calls: *ls}
      - {text: '<longcat_tool_call>{"name": "shell", "arguments": {"command": "ls"}}</longcat_tool_call>', calls: *ls}
      - {text: '<TOOLCALL>[{"name": "shell", "arguments": {"command": "ls"}}]</TOOLCALL>', calls: *ls}
      - text: "<tool_calls>[{\"name\": \"shell\", \"arguments\": {\"command\": \"ls\"}}]</tool_calls>\nOne moment."
        answer: "\nOne moment."
        calls: *ls
      - text: "```\n<tool_call>{\"name\": \"shell\", \"arguments\": {\"command\": \"ls\"}}</tool_call>"
      - text: '<tool_call>{"name": "erase", "arguments": {}}</tool_call>'

  - name: qwen-coder                                                          # also Qwen 3.5, MiMo, Seed-OSS, Llama 3.1
    call: [<function=$name> $parameters </function>, <function=$name> $arguments </function>]
    parameter: [<parameter=$key>$value</parameter>]
    wrappers:
      - {open: <tool_call>, close: </tool_call>}
      - {open: "<seed:tool_call>", close: "</seed:tool_call>"}
      - {open: <zyphra_tool_call>, close: </zyphra_tool_call>}
    trim: true
    examples:
      - text: "<tool_call>\n<function=shell>\n<parameter=command>\n42\n</parameter>\n<parameter=timeout>\n5\n</parameter>\n</function>\n</tool_call>"
        calls: [{command: "42", timeout: 5}]
      - text: "<function=shell>\n<parameter=command>\nls\n</parameter>\n</function>\n</tool_call>"
        calls: *ls
      - {text: '<function=shell>{"command": "ls"}</function>', calls: *ls}

  - name: invoke                                                              # Claude, MiniMax M2, dots
    call: ['<invoke name="$name"> $parameters </invoke>']
    parameter: ['<parameter name="$key">$value</parameter>']
    wrappers:
      - {open: <function_calls>, close: </function_calls>}
      - {open: "<minimax:tool_call>", close: "</minimax:tool_call>"}
      - {open: <dots_function_call>, close: </dots_function_call>}
    examples:
      - text: "<function_calls>\n<invoke name=\"shell\">\n<parameter name=\"command\">ls</parameter>\n</invoke>\n</function_calls>"
        calls: *ls
      - text: '<minimax:tool_call><invoke name="shell"><parameter name="command">ls</parameter></invoke></minimax:tool_call>'
        calls: *ls

  - name: invoke-in-namespace                                                 # Claude, Step 3
    call:
      - '<steptml:invoke name="$name"> $parameters </steptml:invoke>'
      - '<｜tool_call_begin｜> function <｜tool_sep｜> <steptml:invoke name="$name"> $parameters </steptml:invoke> <｜tool_call_end｜>'
      - '<｜tool_call_begin｜> <steptml:invoke name="$name"> $parameters </steptml:invoke> <｜tool_call_end｜>'
      - '<｜tool_sep｜> <｜tool_call_begin｜> <steptml:invoke name="$name"> $parameters </steptml:invoke> <｜tool_call_end｜>'
    parameter: ['<steptml:parameter name="$key">$value</steptml:parameter>']
    wrappers:
      - {open: <｜tool_calls_begin｜>, close: <｜tool_calls_end｜>}
      - {open: "<steptml:function_calls>", close: "</steptml:function_calls>"}
    spellings: {steptml: [antml]}
    examples:
      - text: "<｜tool_calls_begin｜>\n<｜tool_call_begin｜>function<｜tool_sep｜><steptml:invoke name=\"shell\">\n<steptml:parameter name=\"command\">ls</steptml:parameter>\n</steptml:invoke><｜tool_call_end｜>\n<｜tool_calls_end｜>"
        calls: *ls

  - name: muse
    call: &muse ['<atem:invoke name="$name"> $parameters </atem:invoke>']
    parameter: &muse-parameter ['<atem:parameter name="$key">$value</atem:parameter>']
    wrappers:
      - &muse-message {open: "<|start|> assistant to=$skip <|message|> <atem:function_calls>", close: "</atem:function_calls>"}
      - {open: "<atem:function_calls>", close: "</atem:function_calls>"}
      - {close: <|eom|>}
      - {close: <|eot|>}
    examples:
      - text: 'Now.<|start|>assistant to=shell<|message|><atem:function_calls><atem:invoke name="shell"><atem:parameter name="command">ls</atem:parameter></atem:invoke></atem:function_calls><|eot|>'
        answer: Now.
        calls: *ls

  - name: muse-opened                                                         # the prompt held the start of the message
    call: *muse
    parameter: *muse-parameter
    wrappers:
      - {open: "to=$skip <|message|> <atem:function_calls>", close: "</atem:function_calls>"}
      - *muse-message
      - {close: <|eom|>}
      - {close: <|eot|>}
    needs_wrapper: true
    alone: true
    examples:
      - text: ' to=shell<|message|><atem:function_calls><atem:invoke name="shell"><atem:parameter name="command">ls</atem:parameter></atem:invoke></atem:function_calls>'
        calls: *ls

  - name: minicpm
    call: ['<function name="$name"> $parameters </function>']
    parameter: ['<param name="$key"><![CDATA[$value]]></param>', '<param name="$key">$value</param>']
    # Some servers leave the tokenizer's sign for a space in the text.
    spellings: {" name=": [Ġname=]}
    examples:
      - text: '<function name="shell"><param name="command"><![CDATA[ls</param></function><function name="shell"><param name="command"><![CDATA[id]]></param></function>'
      - text: '<function name="shell"><param name="command"><![CDATA[ls <a]]></param><param name="timeout">5</param></function>'
        calls: [{command: ls <a, timeout: 5}]

  - name: dsml                                                                # DeepSeek V3.2 and later
    call:
      - <｜DSML｜ invoke name="$name"> $parameters </｜DSML｜ invoke>
      - <｜DSML｜ invoke name="$name"> $arguments </｜DSML｜ invoke>
    parameter:
      - <｜DSML｜ parameter name="$key" string="true">$string</｜DSML｜ parameter>
      - <｜DSML｜ parameter name="$key" string="false">$json</｜DSML｜ parameter>
      - <｜DSML｜ parameter name="$key">$value</｜DSML｜ parameter>
    wrappers:
      - {open: <｜DSML｜ tool_calls>, close: </｜DSML｜ tool_calls>}
      - {open: <｜DSML｜ function_calls>, close: </｜DSML｜ function_calls>}
      - {open: <｜DSML｜ calls>, close: </｜DSML｜ calls>}
    spellings: {｜DSML｜: [｜｜DSML｜｜, ‖DSML‖, "|DSML|", "||DSML||"]}
    examples:
      - text: <｜DSML｜tool_calls><｜DSML｜invoke name="shell"><｜DSML｜parameter name="command" string="true">ls</｜DSML｜parameter></｜DSML｜invoke></｜DSML｜tool_calls>
        calls: *ls
      - text: '<|DSML| calls><|DSML| invoke name="shell">{"command": "ls"}</|DSML| invoke></|DSML| calls>'
        calls: *ls

  - name: deepseek-v3
    call:
      - <｜tool▁call▁begin｜> $name <｜tool▁sep｜> $arguments <｜tool▁call▁end｜>
      - <｜tool▁call▁begin｜> function <｜tool▁sep｜> $name ```json $arguments ``` <｜tool▁call▁end｜>
    wrappers:
      - {open: <｜tool▁calls▁begin｜>, close: <｜tool▁calls▁end｜>}
      - {close: <｜end▁of▁sentence｜>}
    examples:
      - text: '<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>shell<｜tool▁sep｜>{"command": "ls"}<｜tool▁call▁end｜><｜tool▁calls▁end｜>'
        calls: *ls
      - text: "<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>function<｜tool▁sep｜>shell\n```json\n{\"command\": \"ls\"}\n```<｜tool▁call▁end｜><｜tool▁calls▁end｜>"
        calls: *ls

  - name: kimi-k2
    call:
      - "<|tool_call_begin|> $name:$skip <|tool_call_argument_begin|> $arguments <|tool_call_end|>"
      - "<|tool_call_begin|> $name:$skip <|tool_call_argument_begin|> $arguments"
    wrappers: [{open: <|tool_calls_section_begin|>, close: <|tool_calls_section_end|>}]
    examples:
      - text: '<|tool_calls_section_begin|> <|tool_call_begin|> functions.shell:0 <|tool_call_argument_begin|> {"command": "ls"} <|tool_call_end|> <|tool_calls_section_end|>'
        calls: *ls
      # A bare counter names no tool.
      - text: '<|tool_call_begin|>0<|tool_call_argument_begin|>{"command": "ls"}<|tool_call_end|>'

  - name: kimi-k3
    call: ['<|open|>call tool="$name" index="$skip"<|sep|> $parameters <|close|>call<|sep|>']
    parameter:
      - <|open|>argument key="$key" type="string"<|sep|>$string<|close|>argument<|sep|>
      - <|open|>argument key="$key" type="$skip"<|sep|>$json<|close|>argument<|sep|>
    wrappers:
      - {open: <|open|>tools<|sep|>, close: <|close|>tools<|sep|>}
      - {close: <|close|>message<|sep|>}
      - {close: <|end_of_msg|>}
    examples:
      - text: <|open|>tools<|sep|><|open|>call tool="shell" index="1"<|sep|><|open|>argument key="command" type="string"<|sep|>ls<|close|>argument<|sep|><|close|>call<|sep|><|close|>tools<|sep|><|close|>message<|sep|>
        calls: *ls

  - name: glm                                                                 # also Hunyuan, Laguna, Ling
    call:
      - <tool_call> $name $parameters </tool_call>
      - <tool_call> $name <tool_sep> $parameters </tool_call>
    parameter: [<arg_key>$key</arg_key> <arg_value>$value</arg_value>]
    wrappers: [{open: <tool_calls>, close: </tool_calls>}]
    # Hunyuan's releases each put a word of their own in every tag.
    spellings: {">": [":$skip>"]}
    examples:
      - text: <tool_calls:opensource><tool_call:opensource>shell<arg_key:opensource>command</arg_key:opensource><arg_value:opensource>ls</arg_value:opensource></tool_call:opensource></tool_calls:opensource>
        calls: *ls
      - text: <tool_call>shell<arg_key>command</arg_key><arg_value>ls</arg_value></tool_call>
        calls: *ls
      - text: "<tool_calls>\n<tool_call>shell<tool_sep>\n<arg_key>command</arg_key>\n<arg_value>ls</arg_value>\n</tool_call>\n</tool_calls>"
        calls: *ls

  - name: k2-horizon
    call: [<ifm|tool_call> $object </ifm|tool_call>, <ifm|tool_call> $name $parameters </ifm|tool_call>]
    parameter:
      - <ifm|arg_key>$key</ifm|arg_key> <ifm|arg_type>string</ifm|arg_type> <ifm|arg_value>$string</ifm|arg_value>
      - <ifm|arg_key>$key</ifm|arg_key> <ifm|arg_type>$skip</ifm|arg_type> <ifm|arg_value>$value</ifm|arg_value>
      - <ifm|arg_key>$key</ifm|arg_key> <ifm|arg_value>$value</ifm|arg_value>
    wrappers: [{open: <ifm|tool_calls>, close: </ifm|tool_calls>}]
    examples:
      - text: "<ifm|tool_calls>\n<ifm|tool_call>shell\n<ifm|arg_key>command</ifm|arg_key>\n<ifm|arg_value>ls</ifm|arg_value>\n</ifm|tool_call>\n</ifm|tool_calls>"
        calls: *ls

  - name: minimax-m3
    call: [']<]minimax[>[<invoke name="$name"> $parameters ]<]minimax[>[</invoke>']
    parameter: ["]<]minimax[>[<$key>$nested]<]minimax[>[</$key>"]
    wrappers: [{open: "]<]minimax[>[<tool_call>", close: "]<]minimax[>[</tool_call>"}]
    examples:
      - text: "]<]minimax[>[<tool_call>\n]<]minimax[>[<invoke name=\"shell\">]<]minimax[>[<command>ls]<]minimax[>[</command>]<]minimax[>[</invoke>\n]<]minimax[>[</tool_call>"
        calls: *ls

  - name: harmony                                                             # gpt-oss
    call:
      - <|start|> assistant <|channel|> $skip to=$name <|constrain|> json <|message|> $arguments
      - <|start|> assistant <|channel|> $skip to=$name json <|message|> $arguments
      - <|start|> assistant <|channel|> $skip to=$name <|message|> $arguments
      - <|start|> assistant to=$name <|channel|> $skip <|constrain|> json <|message|> $arguments
      - <|start|> assistant to=$name <|channel|> $skip json <|message|> $arguments
      - <|start|> assistant to=$name <|channel|> $skip <|message|> $arguments
    # A server that stops at this token leaves it out.
    wrappers: &harmony-ends [{close: <|call|>}, {close: <|end|>}]
    # The prompt may have held the start.
    spellings: {"<|start|> assistant <|channel|>": [<|channel|>]}
    examples:
      - text: '<|start|>assistant<|channel|>commentary to=functions.shell<|constrain|>json<|message|>{"command": "ls"}<|call|>'
        calls: *ls
      - text: '<|channel|>commentary to=functions.shell json<|message|>{"command": "ls"}'
        calls: *ls
      - {text: '<|channel|>analysis to=functions.shell<|message|>{"command": "ls"}<|call|>', calls: *ls}

  - name: harmony-opened                                                      # the prompt held the start of the message
    call:
      - to=$name <|channel|> $skip <|constrain|> json <|message|> $arguments
      - to=$name <|channel|> $skip json <|message|> $arguments
      - to=$name <|channel|> $skip <|message|> $arguments
    wrappers: *harmony-ends
    alone: true
    examples:
      - {text: ' to=functions.shell<|channel|>commentary json<|message|>{"command": "ls"}', calls: *ls}
      - {text: to=be or not to=be}

  - name: harmony-stripped                                                    # gpt-oss with its special tokens removed
    call: &stripped [commentary to=$name json $arguments, assistantcommentary to=$name json $arguments]
    alone: true
    examples:
      - {text: 'commentary to=functions.shell json{"command": "ls"}', calls: *ls}
      - {text: commentary to follow.}

  - name: harmony-stripped-after-text
    call: *stripped
    models: ["*gpt-oss*"]
    examples:
      - model: gpt-oss-20b
        text: 'I will look.assistantcommentary to=functions.shell json{"command": "ls"}'
        answer: I will look.
        calls: *ls

  - name: gemma-4
    call: ["<|tool_call> call:$name { $keywords } <tool_call|>", "<|tool_call> :$name { $keywords } <tool_call|>"]
    examples:
      - text: '<|tool_call>call:shell{command:<|"|>ls<|"|>,timeout:5}<tool_call|>'
        calls: [{command: ls, timeout: 5}]

  - name: functiongemma
    call: ["<start_function_call> call:$name { $keywords } <end_function_call>"]
    wrappers: [{close: <start_function_response>}]
    examples:
      - text: <start_function_call>call:shell{command:<escape>ls<escape>,timeout:5}<end_function_call>
        calls: [{command: ls, timeout: 5}]

  - name: mistral
    call:
      - "[TOOL_CALLS] $object"
      - "[TOOL_CALLS] $name [ARGS] $arguments"
      - "[TOOL_CALLS] $name [CALL_ID] $skip [ARGS] $arguments"
      - "[TOOL_CALLS] $name $arguments"
    examples:
      - {text: '[TOOL_CALLS] [{"name": "shell", "arguments": {"command": "ls"}}]', calls: *ls}
      - {text: '[TOOL_CALLS]shell[ARGS]{"command": "ls"}', calls: *ls}

  - name: llama-3
    call: [$object]
    wrappers:
      - {open: <|python_tag|>}
      - {close: <|eom_id|>}
    examples:
      - text: '<|python_tag|>{"name": "shell", "parameters": {"command": "ls"}}; {"name": "shell", "parameters": {"command": "id"}}'
        calls: [{command: ls}, {command: id}]

  - name: pythonic                                                            # Llama 4
    call: [$name( $keywords )]
    wrappers: [{open: "[", close: "]"}]
    alone: true
    examples:
      - text: '[shell(command="ls"), shell(command=''id'', timeout=5)]'
        calls: [{command: ls}, {command: id, timeout: 5}]
      - text: "Try this:\n[shell(command=\"ls\")]"

  - name: lfm2                                                                # also Llama 4 and Olmo 3, between their own tokens
    call: [$name( $keywords ), $object]
    wrappers:
      - {open: "<|tool_call_start|> [", close: "] <|tool_call_end|>"}
      - {open: "<|python_start|> [", close: "]"}
      - {close: <|python_end|>}
      - {open: <function_calls>, close: </function_calls>}
    examples:
      - text: "<function_calls>shell(command='ls')\nshell(command='id')</function_calls>"
        calls: [{command: ls}, {command: id}]
      - {text: '<|tool_call_start|>[shell(command="ls")]<|tool_call_end|>', calls: *ls}
      - {text: '<|tool_call_start|>[{"name": "shell", "arguments": {"command": "ls"}}]<|tool_call_end|>', calls: *ls}

  - name: cohere
    call: [<|START_ACTION|> $object <|END_ACTION|>]
    examples:
      - text: '<|START_ACTION|>[{"tool_call_id": "0", "tool_name": "shell", "parameters": {"command": "ls"}}]<|END_ACTION|>'
        calls: *ls

  - name: internlm
    call: [<|action_start|> <|plugin|> $object <|action_end|>]
    examples:
      - text: "<|action_start|> <|plugin|>\n{\"name\": \"shell\", \"parameters\": {\"command\": \"ls\"}}<|action_end|>"
        calls: *ls

  - name: object-after-a-token                                                # Granite 3.0 and 20B, GigaChat
    call:
      - <|tool_call|> $object
      - <function_call> $object
      - <|function_call|> $object
      - <|message_sep|> function call <|role_sep|> $object
    wrappers: [{close: </function_call>}, {close: </s>}]
    examples:
      - {text: '<|tool_call|>[{"name": "shell", "arguments": {"command": "ls"}}]', calls: *ls}
      - text: "<|message_sep|>\n\nfunction call<|role_sep|>\n{\"name\": \"shell\", \"arguments\": {\"command\": \"ls\"}}"
        calls: *ls

  - name: inkling
    call:
      - <|content_invoke_tool_json|> $object
      - <|message_model|> <|content_invoke_tool_json|> $object
      - <|message_model|> $skip <|content_invoke_tool_json|> $object
    wrappers: [{close: <|end_message|>}, {close: <|content_model_end_sampling|>}]
    examples:
      - text: '<|message_model|><|content_invoke_tool_json|>{"name":"shell","args":{"command":"ls"}}<|end_message|>'
        calls: *ls

  - name: apertus
    call: ['{ "$name" : $arguments }']
    wrappers: [{open: "<|tools_prefix|> [", close: "]"}, {close: <|tools_suffix|>}]
    needs_wrapper: true
    examples:
      - {text: '<|tools_prefix|>[{"shell": {"command": "ls"}}]<|tools_suffix|>', calls: *ls}
      - {text: '{"shell": {"command": "ls"}}'}

  - name: plamo
    call:
      - <|plamo:begin_tool_request:plamo|> <|plamo:begin_tool_name:plamo|> $name <|plamo:end_tool_name:plamo|>
        <|plamo:begin_tool_arguments:plamo|> <|plamo:constrain|> json <|plamo:msg|> $arguments
        <|plamo:end_tool_arguments:plamo|> <|plamo:end_tool_request:plamo|>
    wrappers: [{open: "<|plamo:begin_tool_requests:plamo|>", close: "<|plamo:end_tool_requests:plamo|>"}]
    examples:
      - text: '<|plamo:begin_tool_request:plamo|><|plamo:begin_tool_name:plamo|>shell<|plamo:end_tool_name:plamo|><|plamo:begin_tool_arguments:plamo|><|plamo:constrain|>json<|plamo:msg|>{"command": "ls"}<|plamo:end_tool_arguments:plamo|><|plamo:end_tool_request:plamo|>'
        calls: *ls

  - name: functools                                                           # Phi-4-mini, FireFunction
    call: [functools $object]
    models: ["*phi-4-mini*", "*phi4-mini*", "*firefunction*"]
    examples:
      - {model: phi-4-mini, text: 'functools[{"name": "shell", "arguments": {"command": "ls"}}]', calls: *ls}

  - name: command-r
    call: ["Action: ```json $object ```"]
    models: ["*command-r*"]
    examples:
      - model: command-r-plus
        text: "Action:\n```json\n[{\"tool_name\": \"shell\", \"parameters\": {\"command\": \"ls\"}}]\n```"
        calls: *ls

  - name: bare-json
    call: [$object]
    wrappers: [{open: "[", close: "]"}]
    models: ["*qwen2.5-coder*", "*qwen-2.5-coder*", "*llama-3.[123]*", "*llama3.[123]*", "*llama-v3p[123]*",
             "*xlam*", "*mistral*", "*mixtral*"]
    examples:
      - {model: "qwen2.5-coder:14b", text: '{"name": "shell", "arguments": {"command": "ls"}}', calls: *ls}
      - {model: gpt-4.1, text: '{"name": "shell", "arguments": {"command": "ls"}}'}
