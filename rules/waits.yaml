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
    results: '\b(?:in[ _-]progress|still (?:running|pending|building)|not (?:yet )?(?:ready|finished))\b|\bno new (?:messages?|mail|events?|output|items?)\b|\beta\W{1,3}\d'
    examples:
      - {tool: Bash, result: "build  in_progress  main"}
      - {tool: check_inbox, result: No new messages.}
      - {tool: get_job, result: ETA 40s}
  # The state is the whole result, the value of a field, a cell of a table, or what a job is said to be.
  - name: passing-state
    results: '(?:\A|(?:status|state|phase)\W{1,4}|\S(?:\t|  +|\W?\| )|\b(?:job|task|build|run|workflow|pipeline|deployment|operation)\b[^\n.]{0,40} is )(?:running|pending|queued|processing|waiting|starting|building|deploying|provisioning|updating|terminating|(?:container)?creating|(?:pod)?initiali[sz]ing)(?:[^\w\n]{0,8}(?:$|[,;|])|\t|  )'
    examples:
      - {tool: get_job, result: '{"id": 4, "state": "queued", "owner": "ci"}'}
      - {tool: describe_db, result: '{"DBInstanceStatus": "creating"}'}
      - {tool: Bash, result: "build\tpending\t0\nlint\tpass\t3s"}
      - {tool: Bash, result: "web-1   0/1   ContainerCreating   0   12s"}
      - {tool: get_job, result: Job 7 is running.}
