# `critical`: agents are failing, or are not fully supervised. `warning`: look during the day.
groups:
  - name: loopwarden-proxy
    rules:
      - alert: LoopwardenDown
        expr: absent(up{job="loopwarden"} == 1)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No replica answers.
          action: Agents cannot reach their models. Read the replicas' logs, and start them again.

      - alert: LoopwardenReplicaDown
        expr: up{job="loopwarden"} == 0 and on (job) max by (job) (up) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Replica {{ $labels.instance }} does not answer.
          action: Read its log, and see that the others have room for its traffic.

      - alert: LoopwardenStoreDown
        # A store that comes and goes is caught too.
        expr: count by (job) (avg_over_time(loopwarden_store_up[2m]) < 0.75)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: The store is failing for {{ $value }} of the replicas.
          action: Nudges and holds are off. Restore Redis, or the disk; replicas reconnect by themselves.

      - alert: LoopwardenFailingOpen
        expr: sum by (job, part) (increase(loopwarden_failed_open_total{part!="store"}[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Requests keep going on despite faults in part `{{ $labels.part }}`.
          action: Find the cause among the log's warnings, and mend or switch off what it names.

      - alert: LoopwardenUpstreamFailing
        expr: |
          sum by (job, upstream) (rate(loopwarden_upstream_errors_total{kind!="status_4xx"}[5m]))
            > 0.1 * (
              sum by (job, upstream) (rate(loopwarden_upstream_first_byte_seconds_count[5m]))
              + sum by (job, upstream) (rate(loopwarden_upstream_errors_total{kind=~"unreachable|timeout"}[5m]))
            )
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: Over a tenth of requests to upstream `{{ $labels.upstream }}` fail.
          action: See the kind under "Upstream errors". For 429 raise the quota; otherwise check the provider and the network.

      - alert: LoopwardenOverloaded
        expr: sum by (job) (increase(loopwarden_refusals_total{code="overloaded"}[2m])) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Requests are refused because too many are open.
          action: Add replicas, and see whether a slow upstream or unanswered holds keep requests open.

      - alert: LoopwardenSlow
        expr: histogram_quantile(0.99, sum by (job, le) (rate(loopwarden_overhead_seconds_bucket[5m]))) > 0.5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The proxy adds over half a second to the slowest hundredth of requests.
          action: If "Store time" has risen, look at the store. If "Processor" is near a core, add replicas.

      - alert: LoopwardenConfigRefused
        expr: count by (job) (loopwarden_config_ok == 0)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The configuration's latest edit is refused by {{ $value }} of the replicas.
          action: Run `loopwarden check --config FILE` and mend the file. Until then, a replica that restarts will not start.

      - alert: LoopwardenWebhooksLost
        expr: sum by (job) (increase(loopwarden_webhooks_total{result!="delivered"}[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: Webhook events were not delivered.
          action: Look in the console for holds that nobody was told of. The log names the webhook.

  - name: loopwarden-agents
    rules:
      - alert: LoopwardenManyRunsStuck
        expr: sum by (job, key) (loopwarden_stuck_runs{mode="enforce"}) >= 5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} runs are stuck under key `{{ $labels.key }}`."
          action: Open that key's runs in the console, and look for a tool or a credential that fails in all of them.

      - alert: LoopwardenHoldsUnanswered
        expr: sum by (job, key) (increase(loopwarden_decisions_total{by="timeout"}[30m])) >= 3
        labels: {severity: warning}
        annotations:
          summary: Holds under key `{{ $labels.key }}` time out with no decision.
          action: Send holds to someone by webhook, or change the policy so that it does not ask.

      - alert: LoopwardenSpendSurge
        # The floor of $10 keeps a key that is usually idle from firing over cents.
        expr: |
          sum by (job, key) (increase(loopwarden_cost_usd_total[1h])) > 10
          and
          sum by (job, key) (increase(loopwarden_cost_usd_total[1h]))
            > 5 * avg_over_time(sum by (job, key) (increase(loopwarden_cost_usd_total[1h]))[1d:1h] offset 1h)
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Key `{{ $labels.key }}` spends over five times its hourly average of the past day.
          action: Open that key's runs in the console, stop any that has run away, and give its policy a budget.
