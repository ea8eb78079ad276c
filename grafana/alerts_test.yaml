# promtool test rules grafana/alerts_test.yaml
rule_files: [alerts.yaml]
evaluation_interval: 1m

tests:
  - name: failures are summed over sidecars
    interval: 1m
    input_series:
      - series: 'streamward_turns_total{job="j", instance="a", outcome="clean"}'
        values: 0+16x30
      - series: 'streamward_turns_total{job="j", instance="a", outcome="client_left"}'
        values: 0+50x30
      - series: 'streamward_turns_total{job="j", instance="b", outcome="failed"}'
        values: 0+4x30
      - series: 'streamward_failures_total{job="j", instance="b", error="transport"}'
        values: 0+4x30
    alert_rule_test:
      - {eval_time: 4m, alertname: StreamwardTurnsFailing, exp_alerts: []}
      - eval_time: 20m
        alertname: StreamwardTurnsFailing
        exp_alerts:
          - exp_labels: {job: j, severity: critical}
            exp_annotations:
              summary: 20% of turns end in an error that the proxy could not mend.
              runbook: docs/runbook.md#streamwardturnsfailing

  - name: callers' own mistakes, and a few failures on a quiet day, page nobody
    interval: 1m
    input_series:
      - series: 'streamward_turns_total{job="j", instance="a", outcome="failed"}'
        values: 0+9x30
      - series: 'streamward_failures_total{job="j", instance="a", error="context_overflow"}'
        values: 0+9x30
      - series: 'streamward_turns_total{job="quiet", instance="b", outcome="failed"}'
        values: 0x10 2x20
      - series: 'streamward_failures_total{job="quiet", instance="b", error="timeout"}'
        values: 0x10 2x20
    alert_rule_test:
      - {eval_time: 18m, alertname: StreamwardTurnsFailing, exp_alerts: []}

  - name: only a proxy that was seen before is reported down
    interval: 1m
    input_series:
      - series: 'up{job="j", instance="a"}'
        values: 1x5 0x30
      - series: 'streamward_build_info{job="j", instance="a"}'
        values: 1x5 stale
      - series: 'up{job="j", instance="database"}'
        values: 0x35
    alert_rule_test:
      - {eval_time: 5m, alertname: StreamwardDown, exp_alerts: []}
      - eval_time: 30m
        alertname: StreamwardDown
        exp_alerts:
          - exp_labels: {job: j, instance: a, severity: critical}
            exp_annotations:
              summary: The proxy at a cannot be scraped.
              runbook: docs/runbook.md#streamwarddown

  - name: refusals alert only when they are for want of room
    interval: 1m
    input_series:
      - series: 'streamward_refusals_total{job="j", instance="a", code="too_many_turns"}'
        values: 1+5x20
      - series: 'streamward_refusals_total{job="j", instance="b", code="invalid_json"}'
        values: 1+5x20
    alert_rule_test:
      - eval_time: 10m
        alertname: StreamwardAtCapacity
        exp_alerts:
          - exp_labels: {job: j, instance: a, severity: critical}
            exp_annotations:
              summary: The proxy at a is turning requests away.
              runbook: docs/runbook.md#streamwardatcapacity

  - name: a degraded provider shows though every turn is mended
    interval: 1m
    input_series:
      - series: 'streamward_attempts_total{job="j", instance="a", upstream="main", model="m", result="ok"}'
        values: 0+5x40
      - series: 'streamward_attempts_total{job="j", instance="a", upstream="main", model="m", result="overloaded"}'
        values: 0+5x40
      - series: 'streamward_attempts_total{job="j", instance="a", upstream="spare", model="m", result="ok"}'
        values: 0+5x40
      - series: 'streamward_attempts_total{job="j", instance="a", upstream="spare", model="m", result="bad_request"}'
        values: 0+5x40
      - series: 'streamward_turns_total{job="j", instance="a", outcome="mended"}'
        values: 0+10x40
    alert_rule_test:
      - {eval_time: 30m, alertname: StreamwardTurnsFailing, exp_alerts: []}
      - eval_time: 30m
        alertname: StreamwardProviderDegraded
        exp_alerts:
          - exp_labels: {job: j, upstream: main, model: m, severity: warning}
            exp_annotations:
              summary: 50% of attempts on main for m fail.
              runbook: docs/runbook.md#streamwardproviderdegraded

  - name: a target that is down alerts only while it is wanted
    interval: 1m
    input_series:
      - series: 'streamward_target_up{job="j", instance="a", upstream="main", model="m"}'
        values: 0x60
      - series: 'streamward_attempts_total{job="j", instance="a", upstream="main", model="m", result="transport"}'
        values: 0+2x20 40x40
    alert_rule_test:
      - eval_time: 15m
        alertname: StreamwardTargetDown
        exp_alerts:
          - exp_labels: {job: j, instance: a, upstream: main, model: m, severity: warning}
            exp_annotations:
              summary: main keeps failing for m.
              runbook: docs/runbook.md#streamwardtargetdown
      - {eval_time: 45m, alertname: StreamwardTargetDown, exp_alerts: []}

  - name: an empty account alerts, and one mistyped key does not
    interval: 1m
    input_series:
      - series: 'streamward_attempts_total{job="j", instance="a", upstream="main", model="m", result="billing"}'
        values: 0+1x20
      - series: 'streamward_attempts_total{job="j", instance="a", upstream="spare", model="m", result="auth"}'
        values: 0x5 1x15
    alert_rule_test:
      - eval_time: 10m
        alertname: StreamwardAccountRefused
        exp_alerts:
          - exp_labels: {job: j, upstream: main, result: billing, severity: warning}
            exp_annotations:
              summary: main answers with billing errors.
              runbook: docs/runbook.md#streamwardaccountrefused

  - name: waste counts against prompts and output together
    interval: 1m
    input_series:
      - series: 'streamward_wasted_tokens_total{job="j", instance="a", upstream="main", model="m", kind="prompt"}'
        values: 0+8000x70
      - series: 'streamward_wasted_tokens_total{job="j", instance="a", upstream="main", model="m", kind="output"}'
        values: 0+2000x70
      - series: 'streamward_prompt_tokens_total{job="j", instance="a", upstream="main", model="m"}'
        values: 0+30000x70
      - series: 'streamward_generated_tokens_total{job="j", instance="a", upstream="main", model="m"}'
        values: 0+10000x70
    alert_rule_test:
      - {eval_time: 10m, alertname: StreamwardTokensWasted, exp_alerts: []}
      - eval_time: 60m
        alertname: StreamwardTokensWasted
        exp_alerts:
          - exp_labels: {job: j, model: m, severity: warning}
            exp_annotations:
              summary: 25% of the tokens for m go on discarded work.
              runbook: docs/runbook.md#streamwardtokenswasted

  - name: the very first guard fault alerts, and so does a later one
    interval: 1m
    input_series:
      - series: 'streamward_guard_faults_total{job="j", instance="a", guard="repetition"}'
        values: _x20 1x40 2x10
    alert_rule_test:
      - eval_time: 21m
        alertname: StreamwardGuardFault
        exp_alerts:
          - exp_labels: {job: j, instance: a, guard: repetition, severity: warning}
            exp_annotations:
              summary: The repetition guard threw at a.
              runbook: docs/runbook.md#streamwardguardfault
      - {eval_time: 50m, alertname: StreamwardGuardFault, exp_alerts: []}
      - eval_time: 65m
        alertname: StreamwardGuardFault
        exp_alerts:
          - exp_labels: {job: j, instance: a, guard: repetition, severity: warning}
            exp_annotations:
              summary: The repetition guard threw at a.
              runbook: docs/runbook.md#streamwardguardfault

  - name: a guard's count of zero is no fault, though its series is new
    interval: 1m
    input_series:
      - series: 'streamward_guard_faults_total{job="j", instance="a", guard="proxy"}'
        values: 0x5
    alert_rule_test:
      - {eval_time: 2m, alertname: StreamwardGuardFault, exp_alerts: []}

  - name: a spent budget alerts until it refills
    interval: 1m
    input_series:
      - series: 'streamward_waste_budget_tokens{job="j", instance="a"}'
        values: 1000000x5 0x10 4000x5
    alert_rule_test:
      - eval_time: 10m
        alertname: StreamwardWasteBudgetSpent
        exp_alerts:
          - exp_labels: {job: j, instance: a, severity: warning}
            exp_annotations:
              summary: The proxy at a has spent its budget for wasted tokens, and mends less.
              runbook: docs/runbook.md#streamwardwastebudgetspent
      - {eval_time: 19m, alertname: StreamwardWasteBudgetSpent, exp_alerts: []}

  - name: dropped log lines alert until they stop
    interval: 1m
    input_series:
      - series: 'streamward_log_lines_dropped_total{job="j", instance="a"}'
        values: 0x5 100x30
    alert_rule_test:
      - eval_time: 8m
        alertname: StreamwardLogBlocked
        exp_alerts:
          - exp_labels: {job: j, instance: a, severity: warning}
            exp_annotations:
              summary: The proxy at a is dropping log lines.
              runbook: docs/runbook.md#streamwardlogblocked
      - {eval_time: 30m, alertname: StreamwardLogBlocked, exp_alerts: []}

  - name: a provider that hangs alerts, and impatient users of one that answers do not
    interval: 1m
    input_series:
      - series: 'streamward_attempts_total{job="j", upstream="main", model="left", result="unanswered"}'
        values: 0+1x20 20x20
      - series: 'streamward_attempts_total{job="j", upstream="main", model="left", result="ok"}'
        values: 50x40
      - series: 'streamward_target_silent_seconds{job="j", instance="a", upstream="main", model="waiting"}'
        values: 0+60x20 0x20
      - series: 'streamward_attempts_total{job="j", upstream="main", model="fine", result="unanswered"}'
        values: 0+2x40
      - series: 'streamward_attempts_total{job="j", upstream="main", model="fine", result="ok"}'
        values: 0+9x40
    alert_rule_test:
      - eval_time: 15m
        alertname: StreamwardProviderHanging
        exp_alerts:
          - exp_labels: {job: j, upstream: main, model: left, severity: critical}
            exp_annotations:
              summary: main takes requests for left and does not answer.
              runbook: docs/runbook.md#streamwardproviderhanging
          - exp_labels: {job: j, upstream: main, model: waiting, severity: critical}
            exp_annotations:
              summary: main takes requests for waiting and does not answer.
              runbook: docs/runbook.md#streamwardproviderhanging
      - {eval_time: 30m, alertname: StreamwardProviderHanging, exp_alerts: []}

  - name: a failed reload alerts until one succeeds
    interval: 1m
    input_series:
      - series: 'streamward_last_reload_successful{job="j", instance="a"}'
        values: 1x5 0x60 1x5
    alert_rule_test:
      - eval_time: 60m
        alertname: StreamwardReloadFailed
        exp_alerts:
          - exp_labels: {job: j, instance: a, severity: warning}
            exp_annotations:
              summary: The proxy at a could not reload, and runs on an older config.
              runbook: docs/runbook.md#streamwardreloadfailed
      - {eval_time: 70m, alertname: StreamwardReloadFailed, exp_alerts: []}

  - name: an agent that goes on with its laps alerts, and one that leaves them does not
    interval: 1m
    input_series:
      - series: 'streamward_laps_total{job="j", model="stuck", result="went_on"}'
        values: 0+2x20
      - series: 'streamward_laps_total{job="j", model="heeds", result="broken"}'
        values: 0+2x20
    alert_rule_test:
      - eval_time: 10m
        alertname: StreamwardAgentStuck
        exp_alerts:
          - exp_labels: {job: j, model: stuck, severity: warning}
            exp_annotations:
              summary: An agent on stuck keeps making the same tool calls, with the same results.
              runbook: docs/runbook.md#streamwardagentstuck
