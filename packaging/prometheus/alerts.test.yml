# promtool test rules alerts.test.yml
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: a quota and a neighbour each fire their own alert, and a healthy VM none
    interval: 1m
    input_series:
      - { series: 'hvtrace_vm_vcpus{vm="capped"}', values: 1+0x15 }
      - { series: 'hvtrace_vm_steal_seconds_total{vm="capped"}', values: 0+49x15 }
      - { series: 'hvtrace_vm_throttled_seconds_total{vm="capped"}', values: 0+48x15 }
      - { series: 'hvtrace_vm_vcpus{vm="crowded"}', values: 2+0x15 }
      - { series: 'hvtrace_vm_steal_seconds_total{vm="crowded"}', values: 0+60x15 }
      - { series: 'hvtrace_vm_throttled_seconds_total{vm="crowded"}', values: 900+0x15 }
      - { series: 'hvtrace_vm_vcpus{vm="healthy"}', values: 64+0x15 }
      - { series: 'hvtrace_vm_steal_seconds_total{vm="healthy"}', values: 0+30x15 }
      - { series: 'hvtrace_vm_throttled_seconds_total{vm="healthy"}', values: 0+6x15 }
      # The monitor cannot see this one's cgroup.
      - { series: 'hvtrace_vm_vcpus{vm="hidden"}', values: 1+0x15 }
      - { series: 'hvtrace_vm_steal_seconds_total{vm="hidden"}', values: 0+15x15 }
    alert_rule_test:
      - { eval_time: 4m, alertname: HvtraceVmThrottled, exp_alerts: [] }
      - eval_time: 15m
        alertname: HvtraceVmThrottled
        exp_alerts:
          - exp_labels: { vm: capped, severity: warning }
            exp_annotations:
              summary: capped is out of CPU quota 80% of the time
              description: The quota is on its cgroup, on that of a vCPU, or on one above them.
      - eval_time: 15m
        alertname: HvtraceVmCpuContention
        exp_alerts:
          - exp_labels: { vm: crowded, severity: warning }
            exp_annotations:
              summary: crowded waits for a CPU 50% of the time
              description: &contention The monitor's log and its reports in /var/lib/hvtrace say who held the CPU.
          - exp_labels: { vm: hidden, severity: warning }
            exp_annotations:
              summary: hidden waits for a CPU 25% of the time
              description: *contention

  - name: each other alert fires for the faulty host alone
    interval: 1m
    input_series:
      - { series: 'hvtrace_vm_major_faults_total{instance="bad",vm="web"}', values: 0+6000x15 }
      - { series: 'hvtrace_vm_major_faults_total{instance="good",vm="web"}', values: 90000+60x15 }
      - { series: 'hvtrace_rule_violations_total{instance="bad",rule="prompt"}', values: 0+0x9 1+0x5 }
      - { series: 'hvtrace_rule_violations_total{instance="good",rule="prompt"}', values: 3+0x15 }
      - { series: 'hvtrace_trace_events_total{instance="bad"}', values: 0+1000x15 }
      - { series: 'hvtrace_trace_lost_events_total{instance="bad"}', values: 0+50x15 }
      - { series: 'hvtrace_trace_events_total{instance="good"}', values: 0+1000x15 }
      - { series: 'hvtrace_trace_lost_events_total{instance="good"}', values: 0+1x15 }
      - { series: 'hvtrace_monitor_errors_total{instance="bad",task="evidence"}', values: 0+0x9 1+0x5 }
      - { series: 'hvtrace_monitor_errors_total{instance="good",task="evidence"}', values: 0+0x15 }
      - { series: 'hvtrace_last_reading_timestamp_seconds{instance="bad"}', values: 0+0x15 }
      - { series: 'hvtrace_last_reading_timestamp_seconds{instance="good"}', values: 0+60x15 }
    promql_expr_test:
      - eval_time: 15m
        expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        exp_samples:
          - { labels: '{alertname="HvtraceVmMajorFaults",instance="bad"}', value: 1 }
          - { labels: '{alertname="HvtraceRuleBroken",instance="bad"}', value: 1 }
          - { labels: '{alertname="HvtraceEventsLost",instance="bad"}', value: 1 }
          - { labels: '{alertname="HvtraceMonitorFailing",instance="bad"}', value: 1 }
          - { labels: '{alertname="HvtraceMetricsStale",instance="bad"}', value: 1 }
