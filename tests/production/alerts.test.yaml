# For `promtool test rules`: each alert fires on its cause, in time, and on nothing else.
rule_files: [../../deploy/helm/headroom/files/alerts.yaml]
evaluation_interval: 1m
tests:
  - name: a healthy service, with a short gap, a long EBS modification and one replica down
    interval: 1m
    input_series:
      - {series: 'headroom_ready{namespace="h", pod="a"}', values: 1x30}
      - {series: 'headroom_ready{namespace="h", pod="b"}', values: 0x30}
      - {series: 'headroom_statefulsets_missing{namespace="h"}', values: 0x18 1 1 0x10}
      - {series: 'headroom_oldest_wait_seconds{namespace="h", reason="EBS_BUSY"}', values: 3600+60x30}
      - {series: 'headroom_oldest_wait_seconds{namespace="h", reason="NO_RESIZER"}', values: 60x30}
      - {series: 'headroom_plans_failed_last_hour{namespace="h"}', values: 0x30}
      - {series: 'headroom_overdue_seconds{namespace="h"}', values: 2x30}
      - {series: 'headroom_outside_calls_total{namespace="h", system="ebs", outcome="ok"}', values: 0+99x30}
      - {series: 'headroom_outside_calls_total{namespace="h", system="ebs", outcome="unknown"}', values: 0+1x30}
      - {series: 'headroom_certificate_expiry_timestamp_seconds{namespace="h"}', values: 9000000x30}
      - {series: 'kubelet_volume_stats_available_bytes{namespace="h", persistentvolumeclaim="data-headroom-postgres-0"}', values: 50x30}
      - {series: 'kubelet_volume_stats_capacity_bytes{namespace="h", persistentvolumeclaim="data-headroom-postgres-0"}', values: 100x30}
    promql_expr_test:
      - {expr: 'count_over_time(ALERTS{alertstate="firing"}[30m])', eval_time: 30m, exp_samples: []}

  - name: everything wrong at once
    interval: 1m
    input_series:
      - {series: 'headroom_ready{namespace="h"}', values: 0x30}
      - {series: 'headroom_statefulsets_missing{namespace="h"}', values: 1x30}
      - {series: 'headroom_oldest_wait_seconds{namespace="h", reason="EBS_BUSY"}', values: 30000x30}
      - {series: 'headroom_oldest_wait_seconds{namespace="h", reason="NO_RESIZER"}', values: 0+60x30}
      - {series: 'headroom_plans_failed_last_hour{namespace="h"}', values: 1x30}
      - {series: 'headroom_overdue_seconds{namespace="h"}', values: 0+60x30}
      - {series: 'headroom_outside_calls_total{namespace="h", system="ebs", outcome="unknown"}', values: 0+10x30}
      - {series: 'headroom_certificate_expiry_timestamp_seconds{namespace="h"}', values: 90000x30}
      - {series: 'kubelet_volume_stats_available_bytes{namespace="h", persistentvolumeclaim="data-headroom-postgres-0"}', values: 20x30}
      - {series: 'kubelet_volume_stats_capacity_bytes{namespace="h", persistentvolumeclaim="data-headroom-postgres-0"}', values: 100x30}
    promql_expr_test:
      - expr: count by (alertname, reason) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="HeadroomStatefulSetMissing"}', value: 1}
          - {labels: '{alertname="HeadroomDown"}', value: 1}
          - {labels: '{alertname="HeadroomPlanNeedsAttention", reason="NO_RESIZER"}', value: 1}
          - {labels: '{alertname="HeadroomPlanSlow", reason="EBS_BUSY"}', value: 1}
          - {labels: '{alertname="HeadroomPlanFailed"}', value: 1}
          - {labels: '{alertname="HeadroomPlansNotPickedUp"}', value: 1}
          - {labels: '{alertname="HeadroomOutsideCallsFailing"}', value: 1}
          - {labels: '{alertname="HeadroomCertificateExpiring"}', value: 1}
          - {labels: '{alertname="HeadroomDatabaseDiskFilling"}', value: 1}

  - name: a disk that takes new settings needs nobody
    interval: 1m
    input_series:
      - {series: 'headroom_ready{namespace="h"}', values: 1x30}
      - {series: 'headroom_oldest_wait_seconds{namespace="h", reason="DISK_MODIFYING"}', values: 0+60x30}
    promql_expr_test:
      - expr: ALERTS{alertstate="firing"}
        eval_time: 25m
        exp_samples: []

  - name: no replica left to scrape
    interval: 1m
    input_series: []
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 10m
        exp_samples:
          - {labels: '{alertname="HeadroomDown"}', value: 1}

  - name: a filesystem that fails to grow, and one that a kubelet never gets to
    interval: 1m
    input_series:
      - {series: 'headroom_ready{namespace="h"}', values: 1x30}
      - {series: 'headroom_oldest_wait_seconds{namespace="h", reason="RESIZE_ERROR"}', values: 0+60x30}
      - {series: 'headroom_oldest_wait_seconds{namespace="h", reason="FILESYSTEM_RESIZING"}', values: 0+60x30}
    promql_expr_test:
      - {expr: 'ALERTS{alertstate="firing"}', eval_time: 4m, exp_samples: []}
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 6m
        exp_samples:
          - {labels: '{alertname="HeadroomResizeFailing"}', value: 1}
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 11m
        exp_samples:
          - {labels: '{alertname="HeadroomResizeFailing"}', value: 1}
          - {labels: '{alertname="HeadroomFilesystemNotGrowing"}', value: 1}

  - name: growth, and each condition of a volume with a policy, as two replicas report them
    interval: 1m
    input_series:
      - {series: 'headroom_ready{namespace="h"}', values: 1x30}
      - {series: 'headroom_plans_grown_last_hour{namespace="h"}', values: 0 1x29}
      - {series: 'headroom_volume_conditions{namespace="h", pod="a", condition="NEAR_CAP"}', values: 1x30}
      - {series: 'headroom_volume_conditions{namespace="h", pod="b", condition="NEAR_CAP"}', values: 1x30}
      - {series: 'headroom_volume_conditions{namespace="h", condition="AT_CAP"}', values: 0x9 1x20}
      - {series: 'headroom_volume_conditions{namespace="h", condition="BLOCKED"}', values: 0x19 1x10}
      - {series: 'headroom_volume_conditions{namespace="h", condition="NO_FIGURES"}', values: 9x9 0 10000x19}
    promql_expr_test:
      - {expr: 'ALERTS{alertstate="firing"}', eval_time: 0m, exp_samples: []}
      - expr: count by (alertname, severity) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="HeadroomVolumeGrown", severity="info"}', value: 1}
          - {labels: '{alertname="HeadroomVolumeNearCap", severity="warning"}', value: 1}
          - {labels: '{alertname="HeadroomVolumeAtCap", severity="critical"}', value: 1}
      - expr: count by (alertname) (ALERTS{alertstate="firing", alertname!~"HeadroomVolume.*"})
        eval_time: 27m
        exp_samples:
          - {labels: '{alertname="HeadroomGrowthBlocked"}', value: 1}
          - {labels: '{alertname="HeadroomNoFigures"}', value: 1}

  - name: a webhook that takes nothing, one that fails now and then, and one that failed once
    interval: 1m
    input_series:
      - {series: 'headroom_ready{namespace="h"}', values: 1x40}
      - {series: 'headroom_notifications_total{namespace="down", outcome="failed"}', values: 0 5x9 6x9 7x9 8x9}
      - {series: 'headroom_notifications_total{namespace="down", outcome="delivered"}', values: 3x40}
      - {series: 'headroom_notifications_total{namespace="flaky", outcome="failed"}', values: 0+1x40}
      - {series: 'headroom_notifications_total{namespace="flaky", outcome="delivered"}', values: 0+1x40}
      - {series: 'headroom_notifications_total{namespace="once", outcome="failed"}', values: 0 1x39}
    promql_expr_test:
      - expr: count by (alertname, namespace) (count_over_time(ALERTS{alertstate="firing"}[30m]))
        eval_time: 30m
        exp_samples:
          - {labels: '{alertname="HeadroomNotificationsFailing", namespace="down"}', value: 1}

  - name: passes over the policies that have stopped on every replica, and on only one
    interval: 1m
    input_series:
      - {series: 'headroom_ready{namespace="h"}', values: 1x30}
      - {series: 'headroom_growth_passes_total{namespace="stopped"}', values: 0+2x5 10x24}
      - {series: 'headroom_growth_passes_total{namespace="fine", pod="a"}', values: 0x30}
      - {series: 'headroom_growth_passes_total{namespace="fine", pod="b"}', values: 0+2x30}
    promql_expr_test:
      - {expr: 'ALERTS{alertstate="firing"}', eval_time: 15m, exp_samples: []}
      - expr: count by (alertname, namespace) (ALERTS{alertstate="firing"})
        eval_time: 22m
        exp_samples:
          - {labels: '{alertname="HeadroomPoliciesNotApplied", namespace="stopped"}', value: 1}
