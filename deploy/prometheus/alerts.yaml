# Alert rules for a dashboard that Prometheus scrapes under `job_name: swaywatch`.
# They watch the watchers. The dashboard's own notifications are what tells of damage first.
groups:
  - name: swaywatch-buildings
    rules:
      - alert: SwaywatchBuildingInAlarm
        expr: swaywatch_building_condition{condition="alarm"}
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.site }} is in alarm."}
      - alert: SwaywatchBuildingLost
        expr: swaywatch_building_condition{condition="lost"}
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.site }} has been silent since strong shaking."}
      - alert: SwaywatchBuildingNotJudged
        expr: swaywatch_building_condition{condition="unknown"}
        for: 1d
        labels: {severity: warning}
        annotations: {summary: "For a day, the node of {{ $labels.site }} could not tell its state."}

  - name: swaywatch-nodes
    rules:
      # A dashboard that has lost the broker hears no node, and that is one fault, not thirty.
      - alert: SwaywatchNodeSilent
        expr: swaywatch_node_up == 0 and on (job, instance) swaywatch_dashboard_listening == 1
        for: 10m
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.site }}/{{ $labels.node }} is silent."}
      - alert: SwaywatchNodeRestarting
        expr: time() - swaywatch_node_start_time_seconds < 900
        for: 1h
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.site }}/{{ $labels.node }} keeps restarting."}
      - alert: SwaywatchSensorFault
        expr: swaywatch_node_sensor_faults > 0
        for: 30m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.site }}/{{ $labels.node }} has a faulty sensor."}
      - alert: SwaywatchNodeDiskLow
        expr: swaywatch_node_disk_free_bytes < 500e6
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.site }}/{{ $labels.node }} has under 500 MB free."}
      - alert: SwaywatchNodeDiskReadOnly
        expr: swaywatch_node_disk_writable == 0
        for: 5m
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.site }}/{{ $labels.node }} cannot write its card."}
      - alert: SwaywatchNodeClockWrong
        expr: >-
          group by (job, instance, site, node)
          (swaywatch_node_clock_synchronised == 0 or abs(swaywatch_node_clock_offset_seconds) > 30)
        for: 1h
        labels: {severity: warning}
        annotations: {summary: "The clock of {{ $labels.site }}/{{ $labels.node }} is not kept."}
      - alert: SwaywatchNodeProblem
        expr: swaywatch_node_problems > 0
        for: 1h
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.site }}/{{ $labels.node }} reports a problem."}

  - name: swaywatch-dashboard
    rules:
      - alert: SwaywatchDashboardDown
        expr: up{job="swaywatch"} == 0 or absent(up{job="swaywatch"})
        for: 3m
        labels: {severity: critical}
        annotations: {summary: "The dashboard does not answer, so nobody is told of an alarm."}
      - alert: SwaywatchDashboardCutOff
        expr: swaywatch_dashboard_listening == 0
        for: 3m
        labels: {severity: critical}
        annotations: {summary: "The dashboard does not hear the broker."}
      - alert: SwaywatchDashboardNotSaving
        expr: swaywatch_dashboard_saving == 0 or swaywatch_dashboard_collecting == 0
        for: 3m
        labels: {severity: critical}
        annotations: {summary: "The dashboard cannot save its history, or the nodes' files."}
      - alert: SwaywatchDashboardDiskLow
        expr: swaywatch_dashboard_disk_free_bytes < 500e6
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "The dashboard has under 500 MB free."}
      - alert: SwaywatchNotificationsFailing
        expr: swaywatch_dashboard_recipients_failing > 0 or swaywatch_dashboard_recipients == 0
        for: 10m
        labels: {severity: critical}
        annotations: {summary: "The dashboard cannot reach a recipient, or has none."}
      - alert: SwaywatchDashboardBackupOld
        expr: time() - swaywatch_dashboard_backup_timestamp_seconds > 3 * 86400
        for: 1d
        labels: {severity: warning}
        annotations: {summary: "The dashboard has no backup from the last three days."}
