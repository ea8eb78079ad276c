groups:
  - name: streamward
    rules:
      # Unusable answers count as failures. Errors that a request brings on itself do not, as nobody on call can mend them.
      - alert: StreamwardTurnsFailing
        expr: |
          (sum by (job) (increase(streamward_failures_total{error!~"bad_request|context_overflow|content_policy|too_large"}[10m])) >= 5)
            / sum by (job) (increase(streamward_turns_total{outcome!="client_left"}[10m])) > 0.05
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value | humanizePercentage }} of turns end in an error that the proxy could not mend."
          runbook: docs/runbook.md#streamwardturnsfailing

      # Clients that give up leave no error behind. Either they keep leaving, or one has waited very long.
      - alert: StreamwardProviderHanging
        expr: |
          (sum by (job, upstream, model) (increase(streamward_attempts_total{result=~"unanswered|timeout"}[15m])) >= 3
            unless sum by (job, upstream, model) (increase(streamward_attempts_total{result="ok"}[5m])) > 0)
            and sum by (job, upstream, model) (increase(streamward_attempts_total{result=~"unanswered|timeout"}[5m])) > 0
            or max by (job, upstream, model) (streamward_target_silent_seconds) > 600
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.upstream }} takes requests for {{ $labels.model }} and does not answer."
          runbook: docs/runbook.md#streamwardproviderhanging

      - alert: StreamwardReloadFailed
        expr: streamward_last_reload_successful == 0
        labels: {severity: warning}
        annotations:
          summary: "The proxy at {{ $labels.instance }} could not reload, and runs on an older config."
          runbook: docs/runbook.md#streamwardreloadfailed

      # By the build series, so that it works under any job name.
      - alert: StreamwardDown
        expr: up == 0 and on (job, instance) last_over_time(streamward_build_info[1d])
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "The proxy at {{ $labels.instance }} cannot be scraped."
          runbook: docs/runbook.md#streamwarddown

      - alert: StreamwardAtCapacity
        expr: sum by (job, instance) (rate(streamward_refusals_total{code="too_many_turns"}[5m])) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "The proxy at {{ $labels.instance }} is turning requests away."
          runbook: docs/runbook.md#streamwardatcapacity

      - alert: StreamwardProviderDegraded
        expr: |
          (sum by (job, upstream, model) (increase(streamward_attempts_total{result!~"ok|abandoned|misaligned|bad_request|context_overflow|content_policy|too_large"}[10m])) >= 10)
            / sum by (job, upstream, model) (increase(streamward_attempts_total[10m])) > 0.2
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of attempts on {{ $labels.upstream }} for {{ $labels.model }} fail."
          runbook: docs/runbook.md#streamwardproviderdegraded

      # A target stays down until a request succeeds, so one that nobody uses any more must not alert for ever.
      - alert: StreamwardTargetDown
        expr: |
          streamward_target_up == 0
            and on (job, instance, upstream, model) increase(streamward_attempts_total[10m]) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.upstream }} keeps failing for {{ $labels.model }}."
          runbook: docs/runbook.md#streamwardtargetdown

      - alert: StreamwardAccountRefused
        expr: sum by (job, upstream, result) (increase(streamward_attempts_total{result=~"auth|billing"}[15m])) >= 3
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.upstream }} answers with {{ $labels.result }} errors."
          runbook: docs/runbook.md#streamwardaccountrefused

      - alert: StreamwardTokensWasted
        expr: |
          (sum by (job, model) (increase(streamward_wasted_tokens_total[30m])) > 100000)
            / (sum by (job, model) (increase(streamward_prompt_tokens_total[30m]))
              + sum by (job, model) (increase(streamward_generated_tokens_total[30m]))) > 0.2
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the tokens for {{ $labels.model }} go on discarded work."
          runbook: docs/runbook.md#streamwardtokenswasted

      - alert: StreamwardWasteBudgetSpent
        expr: streamward_waste_budget_tokens == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "The proxy at {{ $labels.instance }} has spent its budget for wasted tokens, and mends less."
          runbook: docs/runbook.md#streamwardwastebudgetspent

      # The series is born with the first fault, which `increase` alone would miss.
      # The first such turn is the ninth lap, and a model that is asked may have good reason to go on for a few more.
      - alert: StreamwardAgentStuck
        expr: sum by (job, model) (increase(streamward_laps_total{result=~"went_on|stopped"}[30m])) >= 8
        labels: {severity: warning}
        annotations:
          summary: "An agent on {{ $labels.model }} keeps making the same tool calls, with the same results."
          runbook: docs/runbook.md#streamwardagentstuck

      - alert: StreamwardGuardFault
        expr: |
          increase(streamward_guard_faults_total[15m]) > 0
            or (streamward_guard_faults_total > 0 unless streamward_guard_faults_total offset 15m)
        labels: {severity: warning}
        annotations:
          summary: "The {{ $labels.guard }} guard threw at {{ $labels.instance }}."
          runbook: docs/runbook.md#streamwardguardfault

      - alert: StreamwardLogBlocked
        expr: increase(streamward_log_lines_dropped_total[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "The proxy at {{ $labels.instance }} is dropping log lines."
          runbook: docs/runbook.md#streamwardlogblocked
