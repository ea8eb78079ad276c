# Tool calls that wait or poll. Repeating one is what it is for, so a lap that has one is never questioned.
# `tools` are patterns for a tool's name. `arguments` is a regular expression for the values of a call's arguments, one
# to a line, and `results` one for the text that came back. Letter case does not matter, and one hit is enough.
waits:
  - name: waiting-tool
    tools: ["*poll*", "*wait*", "*sleep*", "*monitor*", "*watch*", "*status*", "*progress*", "*heartbeat*"]
    examples: [{tool: job_poll}, {tool: wait_agent}, {tool: getBuildStatus}]
  - name: output-of-a-background-command
    tools: [BashOutput, TaskOutput, write_stdin, "*terminal_output", "*process_output", "*command_output"]
    examples: [{tool: write_stdin, arguments: {session_id: 7, chars: ""}}, {tool: TaskOutput}]
  - name: waiting-command
    arguments: '\b(?:sleep|delay)[ (]+[\d$]|\bstart-sleep\b|\btimeout /t\b|(?:^|[;&|] *)(?:wait|watch)\b|--(?:wait|watch|follow)\b|\b(?:kubectl|docker|aws \w+) wait\b|^poll$'
    examples:
      - {tool: Bash, arguments: {command: sleep 30 && gh run view 12}}
      - {tool: shell, arguments: {command: [bash, -lc, "sleep 5; cat build.log"]}}
      - {tool: process, arguments: {action: poll, session: a1}}
  - name: not-ready-yet
    results: '\b(?:in[ _-]progress|still (?:running|pending|building)|not (?:yet )?(?:ready|finished))\b|(?:\A|\b(?:status|state|phase)\W{1,4})(?:running|pending|queued|processing|waiting)\W*(?:$|[,;])'
    examples:
      - {tool: get_job, result: '{"id": 4, "state": "queued", "owner": "ci"}'}
      - {tool: Bash, result: "build  in_progress  main"}
