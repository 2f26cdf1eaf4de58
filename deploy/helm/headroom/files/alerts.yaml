# Every replica reports the same figures from Postgres, hence max rather than sum.
groups:
  - name: headroom
    rules:
      - alert: HeadroomStatefulSetMissing
        expr: max by (namespace) (headroom_statefulsets_missing) > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: A StatefulSet that Headroom deleted has not been put back.
          description: Its pods run on, but none would be replaced. The waiting plan says what is in the way.
      - alert: HeadroomDown
        expr: max by (namespace) (headroom_ready) == 0 or absent(headroom_ready)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No replica of Headroom is ready.
          description: Nothing can be resized and active plans stand still. Check Postgres, then the log.
      - alert: HeadroomPlanNeedsAttention
        expr: >-
          max by (namespace, reason) (headroom_oldest_wait_seconds{
          reason!~"DISK_RESIZING|DISK_MODIFYING|FILESYSTEM_RESIZING|OPERATOR_WORKING|OTHER_PLAN|STATEFULSET_SETTLING|POD_ADOPTION|EBS_MODIFYING|EBS_BUSY|EBS_THROTTLED"
          }) > 15 * 60
        labels: {severity: warning}
        annotations:
          summary: A plan has waited for {{ $labels.reason }} for over 15 minutes.
          description: The plan's waiting message names the object and what a person could do.
      - alert: HeadroomResizeFailing
        expr: max by (namespace) (headroom_oldest_wait_seconds{reason="RESIZE_ERROR"}) > 5 * 60
        labels: {severity: warning}
        annotations:
          summary: A CSI driver or a kubelet has failed to grow a volume for over 5 minutes.
          description: The volume has not grown. The plan's waiting message quotes the error.
      - alert: HeadroomFilesystemNotGrowing
        expr: max by (namespace) (headroom_oldest_wait_seconds{reason="FILESYSTEM_RESIZING"}) > 10 * 60
        labels: {severity: warning}
        annotations:
          summary: A disk has grown, and its filesystem has not followed for over 10 minutes.
          description: The kubelet reports no error. The plan's waiting message names the pod whose node to check.
      - alert: HeadroomPlanSlow
        expr: max by (namespace, reason) (headroom_oldest_wait_seconds) > 6 * 3600
        labels: {severity: warning}
        annotations:
          summary: A plan has waited for {{ $labels.reason }} for over 6 hours.
          description: The volume may fill before it has grown. Read the plan's waiting message.
      - alert: HeadroomPlanFailed
        expr: max by (namespace) (headroom_plans_failed_last_hour) > 0
        labels: {severity: warning}
        annotations:
          summary: A plan failed in the last hour.
          description: Its volume may not have grown. The plan's error says why.
      - alert: HeadroomVolumeGrown
        expr: max by (namespace) (headroom_plans_grown_last_hour) > 0
        labels: {severity: info}
        annotations:
          summary: A volume has grown in the last hour.
          description: Nothing needs doing. Its plan says who asked, and why.
      - alert: HeadroomVolumeNearCap
        expr: max by (namespace) (headroom_volume_conditions{condition="NEAR_CAP"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A volume is near its policy's cap.
          description: Raise the cap, or free space. The Event NearCap names the volume.
      - alert: HeadroomVolumeAtCap
        expr: max by (namespace) (headroom_volume_conditions{condition="AT_CAP"}) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: A cap, a quota or a budget keeps a volume from growing.
          description: The volume may fill. The Event AtCap names it, and the limit to raise.
      - alert: HeadroomGrowthBlocked
        expr: max by (namespace) (headroom_volume_conditions{condition="BLOCKED"}) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: A volume needs to grow, and Headroom's checks refuse that.
          description: The volume may fill. The Event GrowthBlocked names it, and quotes the refusal.
      - alert: HeadroomNoFigures
        expr: max by (namespace) (headroom_volume_conditions{condition="NO_FIGURES"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: A volume with a policy has had no usage figures for 15 minutes.
          description: It will not be grown until they return. The Event NoFigures says why they are missing.
      - alert: HeadroomPoliciesNotApplied
        expr: sum by (namespace) (increase(headroom_growth_passes_total[10m])) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: No replica has finished a pass over the growth policies for 15 minutes.
          description: Nothing grows by itself meanwhile. The log has the cause, such as a right that is missing.
      - alert: HeadroomNotificationsFailing
        expr: >-
          sum by (namespace) (increase(headroom_notifications_total{outcome="failed"}[15m])) > 0
          unless sum by (namespace) (increase(headroom_notifications_total{outcome="delivered"}[15m])) > 0
        for: 20m
        labels: {severity: warning}
        annotations:
          summary: The outgoing webhook has taken no notification for 20 minutes.
          description: The log has its answer. Notifications are kept for a day.
      - alert: HeadroomPlansNotPickedUp
        expr: max by (namespace) (headroom_overdue_seconds) > 5 * 60
        labels: {severity: warning}
        annotations:
          summary: A plan has been ready for a worker for over 5 minutes.
          description: No replica has workers, a mode that can run the plan, or time to spare.
      - alert: HeadroomOutsideCallsFailing
        expr: >-
          sum by (namespace, system) (rate(headroom_outside_calls_total{outcome="unknown"}[5m]))
          / sum by (namespace, system) (rate(headroom_outside_calls_total[5m])) > 0.2
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Over a fifth of Headroom's calls to {{ $labels.system }} get no clear answer.
          description: Plans retry for as long as this lasts.
      - alert: HeadroomCertificateExpiring
        expr: min by (namespace) (headroom_certificate_expiry_timestamp_seconds) - time() < 14 * 86400
        labels: {severity: warning}
        annotations:
          summary: Headroom's TLS certificate expires within 14 days.
          description: Renew the Secret. Headroom reads it again without a restart.
      - alert: HeadroomDatabaseDiskFilling
        expr: >-
          max by (namespace) (
          kubelet_volume_stats_available_bytes{persistentvolumeclaim="data-headroom-postgres-0"}
          / kubelet_volume_stats_capacity_bytes{persistentvolumeclaim="data-headroom-postgres-0"}
          ) < 0.25
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The disk of Headroom's bundled Postgres is over three quarters full.
          description: Resize headroom-postgres now. Once its disk is full, Headroom cannot store the plan.
