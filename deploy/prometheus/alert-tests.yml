# promtool test rules deploy/prometheus/alert-tests.yml
rule_files: [alert-rules.yml]
evaluation_interval: 1m

tests:
  - name: one replica stops, and then the other
    interval: 1m
    input_series:
      - series: 'up{job="loopwarden", instance="a"}'
        values: 1x9 0x30
      - series: 'up{job="loopwarden", instance="b"}'
        values: 1x19 0x20
    alert_rule_test:
      - {alertname: LoopwardenReplicaDown, eval_time: 14m, exp_alerts: []}
      - alertname: LoopwardenReplicaDown
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning, job: loopwarden, instance: a}
            exp_annotations:
              summary: Replica a does not answer.
              action: Read its log, and see that the others have room for its traffic.
      - {alertname: LoopwardenDown, eval_time: 21m, exp_alerts: []}
      - alertname: LoopwardenDown
        eval_time: 23m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: No replica answers.
              action: Agents cannot reach their models. Read the replicas' logs, and start them again.
      - {alertname: LoopwardenReplicaDown, eval_time: 23m, exp_alerts: []}

  - name: the store blinks, goes down for both replicas, and returns
    interval: 15s
    input_series:
      - series: 'loopwarden_store_up{job="loopwarden", instance="a"}'
        values: 1x19 0 1x58 0x39 1x40
      - series: 'loopwarden_store_up{job="loopwarden", instance="b"}'
        values: 1x79 0x39 1x40
    alert_rule_test:
      - {alertname: LoopwardenStoreDown, eval_time: 7m, exp_alerts: []}
      - alertname: LoopwardenStoreDown
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: critical, job: loopwarden}
            exp_annotations:
              summary: The store is failing for 2 of the replicas.
              action: Nudges and holds are off. Restore Redis, or the disk; replicas reconnect by themselves.
      - {alertname: LoopwardenStoreDown, eval_time: 35m, exp_alerts: []}

  - name: a watcher keeps crashing, while one bad body and the store raise nothing here
    interval: 1m
    input_series:
      - series: 'loopwarden_failed_open_total{job="loopwarden", instance="a", part="watcher"}'
        values: 0+1x30
      - series: 'loopwarden_failed_open_total{job="loopwarden", instance="a", part="body"}'
        values: 0x9 1x20
      - series: 'loopwarden_failed_open_total{job="loopwarden", instance="a", part="store"}'
        values: 0+50x30
    alert_rule_test:
      - {alertname: LoopwardenFailingOpen, eval_time: 9m, exp_alerts: []}
      - alertname: LoopwardenFailingOpen
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: warning, job: loopwarden, part: watcher}
            exp_annotations:
              summary: Requests keep going on despite faults in part `watcher`.
              action: Find the cause among the log's warnings, and mend or switch off what it names.

  - name: an upstream cannot be reached at all
    interval: 1m
    input_series:
      - series: 'loopwarden_upstream_first_byte_seconds_count{job="loopwarden", instance="a", upstream="local"}'
        values: 0+0x20
      - series: 'loopwarden_upstream_errors_total{job="loopwarden", instance="a", upstream="local", kind="unreachable"}'
        values: 0+5x20
    alert_rule_test:
      - {alertname: LoopwardenUpstreamFailing, eval_time: 9m, exp_alerts: []}
      - alertname: LoopwardenUpstreamFailing
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: critical, job: loopwarden, upstream: local}
            exp_annotations:
              summary: Over a tenth of requests to upstream `local` fail.
              action: See the kind under "Upstream errors". For 429 raise the quota; otherwise check the provider and the network.

  - name: a fifth of replies are 429
    interval: 1m
    input_series:
      - series: 'loopwarden_upstream_first_byte_seconds_count{job="loopwarden", instance="a", upstream="default"}'
        values: 0+100x20
      - series: 'loopwarden_upstream_errors_total{job="loopwarden", instance="a", upstream="default", kind="unreachable"}'
        values: 0+0x20
      - series: 'loopwarden_upstream_errors_total{job="loopwarden", instance="a", upstream="default", kind="status_429"}'
        values: 0+20x20
    alert_rule_test:
      - alertname: LoopwardenUpstreamFailing
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: critical, job: loopwarden, upstream: default}
            exp_annotations:
              summary: Over a tenth of requests to upstream `default` fail.
              action: See the kind under "Upstream errors". For 429 raise the quota; otherwise check the provider and the network.

  - name: a few failures, clients' own mistakes and an idle upstream are no outage
    interval: 1m
    input_series:
      - series: 'loopwarden_upstream_first_byte_seconds_count{job="loopwarden", instance="a", upstream="default"}'
        values: 0+100x20
      - series: 'loopwarden_upstream_errors_total{job="loopwarden", instance="a", upstream="default", kind="unreachable"}'
        values: 0+0x20
      - series: 'loopwarden_upstream_errors_total{job="loopwarden", instance="a", upstream="default", kind="status_5xx"}'
        values: 0+5x20
      - series: 'loopwarden_upstream_errors_total{job="loopwarden", instance="a", upstream="default", kind="status_4xx"}'
        values: 0+50x20
      - series: 'loopwarden_upstream_first_byte_seconds_count{job="loopwarden", instance="a", upstream="idle"}'
        values: 0+0x20
      - series: 'loopwarden_upstream_errors_total{job="loopwarden", instance="a", upstream="idle", kind="unreachable"}'
        values: 0+0x20
    alert_rule_test:
      - {alertname: LoopwardenUpstreamFailing, eval_time: 15m, exp_alerts: []}

  - name: a restart turns a few holds away, and later the replica is full
    interval: 1m
    input_series:
      - series: 'loopwarden_refusals_total{job="loopwarden", instance="a", code="overloaded"}'
        values: 0x4 3x14 4+20x10
      - series: 'loopwarden_refusals_total{job="loopwarden", instance="a", code="invalid_api_key"}'
        values: 0+9x30
    alert_rule_test:
      - {alertname: LoopwardenOverloaded, eval_time: 6m, exp_alerts: []}
      - {alertname: LoopwardenOverloaded, eval_time: 15m, exp_alerts: []}
      - alertname: LoopwardenOverloaded
        eval_time: 27m
        exp_alerts:
          - exp_labels: {severity: critical, job: loopwarden}
            exp_annotations:
              summary: Requests are refused because too many are open.
              action: Add replicas, and see whether a slow upstream or unanswered holds keep requests open.

  - name: overhead rises on one replica of two
    interval: 1m
    input_series:
      - series: 'loopwarden_overhead_seconds_bucket{job="loopwarden", instance="a", le="0.5"}'
        values: 0+100x40
      - series: 'loopwarden_overhead_seconds_bucket{job="loopwarden", instance="a", le="2.0"}'
        values: 0+100x40
      - series: 'loopwarden_overhead_seconds_bucket{job="loopwarden", instance="a", le="+Inf"}'
        values: 0+100x40
      - series: 'loopwarden_overhead_seconds_bucket{job="loopwarden", instance="b", le="0.5"}'
        values: 0+100x19 1990+90x20
      - series: 'loopwarden_overhead_seconds_bucket{job="loopwarden", instance="b", le="2.0"}'
        values: 0+100x40
      - series: 'loopwarden_overhead_seconds_bucket{job="loopwarden", instance="b", le="+Inf"}'
        values: 0+100x40
    alert_rule_test:
      - {alertname: LoopwardenSlow, eval_time: 19m, exp_alerts: []}
      - alertname: LoopwardenSlow
        eval_time: 35m
        exp_alerts:
          - exp_labels: {severity: warning, job: loopwarden}
            exp_annotations:
              summary: The proxy adds over half a second to the slowest hundredth of requests.
              action: If "Store time" has risen, look at the store. If "Processor" is near a core, add replicas.

  - name: a bad edit is mended at once, and a second is left
    interval: 1m
    input_series:
      - series: 'loopwarden_config_ok{job="loopwarden", instance="a"}'
        values: 1 0 0 1x6 0x10
      - series: 'loopwarden_config_ok{job="loopwarden", instance="b"}'
        values: 1x20
    alert_rule_test:
      - {alertname: LoopwardenConfigRefused, eval_time: 8m, exp_alerts: []}
      - alertname: LoopwardenConfigRefused
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning, job: loopwarden}
            exp_annotations:
              summary: The configuration's latest edit is refused by 1 of the replicas.
              action: Run `loopwarden check --config FILE` and mend the file. Until then, a replica that restarts will not start.

  - name: one webhook event is lost
    interval: 1m
    input_series:
      - series: 'loopwarden_webhooks_total{job="loopwarden", instance="a", result="delivered"}'
        values: 0+5x40
      - series: 'loopwarden_webhooks_total{job="loopwarden", instance="a", result="failed"}'
        values: 0x9 1x30
    alert_rule_test:
      - {alertname: LoopwardenWebhooksLost, eval_time: 9m, exp_alerts: []}
      - alertname: LoopwardenWebhooksLost
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: warning, job: loopwarden}
            exp_annotations:
              summary: Webhook events were not delivered.
              action: Look in the console for holds that nobody was told of. The log names the webhook.
      - {alertname: LoopwardenWebhooksLost, eval_time: 30m, exp_alerts: []}

  - name: stuck runs add up over replicas, but not over keys or shadow mode
    interval: 1m
    input_series:
      - series: 'loopwarden_stuck_runs{job="loopwarden", instance="a", key="ci", mode="enforce"}'
        values: 3x20
      - series: 'loopwarden_stuck_runs{job="loopwarden", instance="b", key="ci", mode="enforce"}'
        values: 3x20
      - series: 'loopwarden_stuck_runs{job="loopwarden", instance="a", key="desk", mode="enforce"}'
        values: 4x20
      - series: 'loopwarden_stuck_runs{job="loopwarden", instance="a", key="trial", mode="shadow"}'
        values: 9x20
    alert_rule_test:
      - {alertname: LoopwardenManyRunsStuck, eval_time: 9m, exp_alerts: []}
      - alertname: LoopwardenManyRunsStuck
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: warning, job: loopwarden, key: ci}
            exp_annotations:
              summary: 6 runs are stuck under key `ci`.
              action: Open that key's runs in the console, and look for a tool or a credential that fails in all of them.

  - name: holds time out on two replicas, while people decide others
    interval: 1m
    input_series:
      - series: 'loopwarden_decisions_total{job="loopwarden", instance="a", key="desk", by="timeout"}'
        values: 0x4 1x14 2x20
      - series: 'loopwarden_decisions_total{job="loopwarden", instance="b", key="desk", by="timeout"}'
        values: 0x19 1x20
      - series: 'loopwarden_decisions_total{job="loopwarden", instance="a", key="ci", by="person"}'
        values: 0+1x40
    alert_rule_test:
      - {alertname: LoopwardenHoldsUnanswered, eval_time: 19m, exp_alerts: []}
      - alertname: LoopwardenHoldsUnanswered
        eval_time: 21m
        exp_alerts:
          - exp_labels: {severity: warning, job: loopwarden, key: desk}
            exp_annotations:
              summary: Holds under key `desk` time out with no decision.
              action: Send holds to someone by webhook, or change the policy so that it does not ask.

  - name: one key surges, while a large steady one, with a short past or a restart, and a small one are quiet
    interval: 10m
    input_series:
      - series: 'loopwarden_cost_usd_total{job="loopwarden", instance="a", key="ci"}'
        values: 0+0.5x155 80+10x12
      - series: 'loopwarden_cost_usd_total{job="loopwarden", instance="a", key="fleet"}'
        values: 0+20x159 20+20x8
      - series: 'loopwarden_cost_usd_total{job="loopwarden", instance="a", key="desk"}'
        values: 0x155 1+1x12
    alert_rule_test:
      - {alertname: LoopwardenSpendSurge, eval_time: 1h30m, exp_alerts: []}
      - {alertname: LoopwardenSpendSurge, eval_time: 3h, exp_alerts: []}
      - {alertname: LoopwardenSpendSurge, eval_time: 25h30m, exp_alerts: []}
      - alertname: LoopwardenSpendSurge
        eval_time: 27h
        exp_alerts:
          - exp_labels: {severity: warning, job: loopwarden, key: ci}
            exp_annotations:
              summary: Key `ci` spends over five times its hourly average of the past day.
              action: Open that key's runs in the console, stop any that has run away, and give its policy a budget.
