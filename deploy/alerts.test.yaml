# promtool test rules alerts.test.yaml
rule_files: [alerts.yaml]
tests:
  - name: a healthy manager and its standby, with one short failure
    interval: 1m
    input_series:
      - {series: 'leader_election_master_status{job="kube-controller-manager",name="kcm",instance="a"}', values: 1x60}
      - {series: 'leader_election_master_status{job="kube-controller-manager",name="kcm",instance="b"}', values: 0x60}
      - {series: 'trimtab_denied_writes_total{job="kube-controller-manager",verb="create",resource="pods"}', values: 0x5 3x55}
      - {series: 'controller_runtime_reconcile_errors_total{job="kube-controller-manager",controller="job"}', values: 0x5 3x55}
      - {series: 'controller_runtime_reconcile_total{job="kube-controller-manager",controller="job",result="error"}', values: 0x5 3x55}
      - {series: 'rest_client_requests_total{job="kube-controller-manager",code="200"}', values: 0+30x60}
      - {series: 'rest_client_requests_total{job="kube-controller-manager",code="403"}', values: 0x5 60x55}
    promql_expr_test:
      - {expr: 'count_over_time(ALERTS{alertstate="firing"}[1h])', eval_time: 1h, exp_samples: []}

  - name: a Lease without a leader, beside one that has one
    interval: 1m
    input_series:
      - {series: 'leader_election_master_status{job="kube-controller-manager",name="kcm"}', values: 1x10}
      - {series: 'leader_election_master_status{job="kube-controller-manager",name="trimtab"}', values: 0x10}
    alert_rule_test:
      - alertname: TrimtabHasNoLeader
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: critical, name: trimtab}
            exp_annotations: {summary: No manager holds the Lease trimtab.}
      - alertname: TrimtabHasNoLeader
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: critical, job: kube-controller-manager}
            exp_annotations: {summary: No controller manager can be scraped.}

  - name: a leader that gets nothing done
    interval: 1m
    input_series:
      - {series: 'leader_election_master_status{job="kube-controller-manager",name="kcm"}', values: 1x60}
      - {series: 'trimtab_denied_writes_total{job="kube-controller-manager",verb="create",resource="pods"}', values: 0+1x60}
      # One retry in 17 minutes.
      - {series: 'controller_runtime_reconcile_errors_total{job="kube-controller-manager",controller="job"}', values: 0 1x16 2x16 3x16 4x16}
      - {series: 'controller_runtime_reconcile_total{job="kube-controller-manager",controller="job",result="error"}', values: 0 1x16 2x16 3x16 4x16}
      - {series: 'rest_client_requests_total{job="kube-controller-manager",code="200"}', values: 0+30x60}
      - {series: 'rest_client_requests_total{job="kube-controller-manager",code="403"}', values: 0+10x60}
      - {series: 'trimtab_cache_failing{job="kube-controller-manager",resource="pods"}', values: 1x60}
      - {series: 'trimtab_cache_set_aside_objects{job="kube-controller-manager",resource="pods"}', values: 2x60}
      - {series: 'trimtab_watch_lag_seconds{job="kube-controller-manager",resource="pods"}', values: 45x60}
      - {series: 'workqueue_depth{job="kube-controller-manager",name="job"}', values: 500x60}
      - {series: 'controller_runtime_reconcile_panics_total{job="kube-controller-manager",controller="job"}', values: 0+1x60}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples:
          - {labels: '{alertname="TrimtabLacksARight"}', value: 1}
          - {labels: '{alertname="TrimtabReconcilesFail"}', value: 1}
          - {labels: '{alertname="TrimtabRequestsFail"}', value: 1}
          - {labels: '{alertname="TrimtabCacheIsFailing"}', value: 1}
          - {labels: '{alertname="TrimtabSetsObjectsAside"}', value: 1}
          - {labels: '{alertname="TrimtabWatchLags"}', value: 1}
          - {labels: '{alertname="TrimtabQueueIsBacklogged"}', value: 1}
          - {labels: '{alertname="TrimtabPanics"}', value: 1}
