# Alerts on the metrics of `hvtrace monitor`. Name this file under `rule_files` in prometheus.yml.
groups:
  - name: hvtrace
    rules:
      - alert: HvtraceVmThrottled
        expr: rate(hvtrace_vm_throttled_seconds_total[5m]) / clamp_min(hvtrace_vm_vcpus, 1) > 0.05
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.vm }} is out of CPU quota {{ $value | humanizePercentage }} of the time"
          description: The quota is on its cgroup, on that of a vCPU, or on one above them.

      # Steal time includes the wait for a quota, which has its own alert.
      - alert: HvtraceVmCpuContention
        expr: |
          (
              rate(hvtrace_vm_steal_seconds_total[5m]) - rate(hvtrace_vm_throttled_seconds_total[5m])
            or
              rate(hvtrace_vm_steal_seconds_total[5m])
          ) / clamp_min(hvtrace_vm_vcpus, 1) > 0.1
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.vm }} waits for a CPU {{ $value | humanizePercentage }} of the time"
          description: The monitor's log and its reports in /var/lib/hvtrace say who held the CPU.

      - alert: HvtraceVmMajorFaults
        expr: rate(hvtrace_vm_major_faults_total[5m]) > 10
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.vm }} waits for {{ $value | humanize }} pages a second"
          description: The host has swapped its memory out, or its cgroup is at a memory limit.

      - alert: HvtraceRuleBroken
        expr: increase(hvtrace_rule_violations_total[30m]) > 0
        labels:
          severity: info
        annotations:
          summary: "A traced window broke the rule: {{ $labels.rule }}"
          description: The monitor's log names the cause and the saved report.

      - alert: HvtraceEventsLost
        expr: increase(hvtrace_trace_lost_events_total[1h]) > 0.01 * increase(hvtrace_trace_events_total[1h])
        labels:
          severity: info
        annotations:
          summary: Traced windows lose over 1% of their events
          description: Histograms and causes may miss delays. The counters are still right.

      - alert: HvtraceMonitorFailing
        expr: increase(hvtrace_monitor_errors_total[1h]) > 0
        labels:
          severity: warning
        annotations:
          summary: "The monitor's task failed: {{ $labels.task }}"
          description: Its log says why.

      # node_exporter goes on serving a text file after its writer has stopped.
      - alert: HvtraceMetricsStale
        expr: time() - hvtrace_last_reading_timestamp_seconds > 300
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: The monitor has stopped reading the counters
          description: Its metrics are out of date.
