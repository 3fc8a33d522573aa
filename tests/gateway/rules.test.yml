# For `promtool test rules`. Each case has what must fire beside something like it that must not.
rule_files: [../../deploy/prometheus/rules.yml]
evaluation_interval: 1m
tests:
  - name: a dead feed, and a unit that has emptied
    interval: 1m
    input_series:
      - { series: 'forkpoint_last_event_timestamp_seconds{source="any"}', values: "0+60x10 600x50" }
      - { series: 'forkpoint_patients{state="monitored"}', values: "4x40 0x20" }
      - { series: 'forkpoint_patients{state="stale"}', values: "1x20 3x20 0x20" }
      - { series: forkpoint_workers, values: "1x50 0x10" }
    promql_expr_test:
      - { expr: &firing 'count by (alertname) (ALERTS{alertstate="firing"})', eval_time: 25m, exp_samples: [] }
      - expr: *firing
        eval_time: 38m
        exp_samples:
          - { labels: '{alertname="ForkpointFeedDead"}', value: 1 }
          - { labels: '{alertname="ForkpointPatientsStale"}', value: 1 }
      - { expr: *firing, eval_time: 48m, exp_samples: [] }
      - { expr: *firing, eval_time: 55m, exp_samples: [{ labels: '{alertname="ForkpointBlind"}', value: 1 }] }

  - name: a moment's backlog or skew, and a lasting one
    interval: 1m
    input_series:
      - { series: forkpoint_workers, values: 1x30 }
      - { series: forkpoint_backlog_age_seconds, values: "0 45 0x8 40+60x20" }
      - { series: 'forkpoint_webhook_lag_seconds{webhook="pager"}', values: "0 70 0x8 70+60x20" }
      - { series: 'forkpoint_model{alias="icu@champion",instance="a"}', values: "1 2x10 3x20" }
      - { series: 'forkpoint_model{alias="icu@champion",instance="b"}', values: "1 1 2x30" }
      - { series: 'forkpoint_model{alias="icu@challenger",instance="b"}', values: 7x30 }
    promql_expr_test:
      - { expr: *firing, eval_time: 2m, exp_samples: [] }
      - { expr: *firing, eval_time: 9m, exp_samples: [] }
      - expr: *firing
        eval_time: 20m
        exp_samples:
          - { labels: '{alertname="ForkpointBacklog"}', value: 1 }
          - { labels: '{alertname="ForkpointWebhookBehind"}', value: 1 }
          - { labels: '{alertname="ForkpointVersionSkew"}', value: 1 }

  - name: drift, one silent source among live ones, and steady refusals
    interval: 1m
    input_series:
      - { series: forkpoint_workers, values: 1x300 }
      - { series: 'forkpoint_patients{state="monitored"}', values: 4x300 }
      - { series: 'forkpoint_last_event_timestamp_seconds{source="hl7:MONITOR"}', values: 0+60x300 }
      - { series: 'forkpoint_last_event_timestamp_seconds{source="hl7:LAB"}', values: 0x300 }
      - { series: 'forkpoint_drift_score{kind="missing",name="lactate"}', values: "0.2x60 1.5x240" }
      - { series: 'forkpoint_drift_score{kind="values",name="map"}', values: "0.9x30 1.1x60 0.9x210" }
      - { series: 'forkpoint_refusals_total{source="fhir",reason="unit"}', values: "0x200 0+2x100" }
    promql_expr_test:
      - { expr: *firing, eval_time: 170m, exp_samples: [] }
      - expr: *firing
        eval_time: 280m
        exp_samples:
          - { labels: '{alertname="ForkpointDrift"}', value: 1 }
          - { labels: '{alertname="ForkpointSourceSilent"}', value: 1 }
          - { labels: '{alertname="ForkpointRefusals"}', value: 1 }
