# Every gateway reports the whole ward, so its gauges are combined with max.
groups:
  - name: forkpoint
    rules:
      # An empty unit is quiet too, so silence counts only while there are patients.
      - alert: ForkpointFeedDead
        expr: >-
          time() - max(forkpoint_last_event_timestamp_seconds{source="any"}) > 20 * 60
          and on () max(forkpoint_patients{state="monitored"}) > 0
        for: 1m
        labels: { severity: page }
        annotations: { summary: "Patients are in the ICU, and nothing has been heard of any for 20 minutes." }

      # A laboratory's or a pharmacy's feed can die while the monitors go on.
      - alert: ForkpointSourceSilent
        expr: >-
          time() - max by (source) (forkpoint_last_event_timestamp_seconds{source!="any"}) > 4 * 3600
          and on () max(forkpoint_patients{state="monitored"}) > 0
        for: 15m
        labels: { severity: ticket }
        annotations: { summary: "{{ $labels.source }} has sent nothing for 4 hours." }

      - alert: ForkpointPatientsStale
        expr: >-
          max(forkpoint_patients{state="stale"}) / max(forkpoint_patients{state="monitored"}) > 0.5
          and max(forkpoint_patients{state="stale"}) >= 3
        for: 15m
        labels: { severity: page }
        annotations: { summary: "Most patients have no recent MAP." }

      - alert: ForkpointBacklog
        expr: max(forkpoint_backlog_age_seconds) > 30
        for: 1m
        labels: { severity: page }
        annotations: { summary: "Alerts are running over 30 seconds late." }

      - alert: ForkpointBlind
        expr: absent(forkpoint_workers > 0)
        for: 1m
        labels: { severity: page }
        annotations: { summary: "No worker is running, or the gateway or Redis is down." }

      - alert: ForkpointWebhookBehind
        expr: max by (webhook) (forkpoint_webhook_lag_seconds) > 60
        for: 1m
        labels: { severity: page }
        annotations: { summary: "The webhook {{ $labels.webhook }} is not taking its alerts." }

      - alert: ForkpointRefusals
        expr: sum by (source, reason) (increase(forkpoint_refusals_total[15m])) > 10
        for: 15m
        labels: { severity: ticket }
        annotations: { summary: "{{ $labels.source }} keeps being refused: {{ $labels.reason }}." }

      - alert: ForkpointDrift
        expr: max by (kind, name) (forkpoint_drift_score) >= 1
        for: 2h
        labels: { severity: ticket }
        annotations: { summary: "{{ $labels.name }} ({{ $labels.kind }}) is unlike the training data." }

      - alert: ForkpointVersionSkew
        expr: max by (alias) (forkpoint_model) != min by (alias) (forkpoint_model)
        for: 5m
        labels: { severity: ticket }
        annotations: { summary: "Processes disagree on which version {{ $labels.alias }} is." }
