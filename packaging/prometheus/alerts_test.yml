# For `promtool test rules`. Host a has each problem, and host b comes close.
rule_files: [alerts.yml]
tests:
  - interval: 1m
    input_series:
      - {series: 'gpurun_leftover_processes{instance="a"}', values: 2x40}
      - {series: 'gpurun_leftover_processes{instance="b"}', values: 0x30 1x9}
      - {series: 'gpurun_gpu_idle{instance="a",gpu="0"}', values: 1x40}
      - {series: 'gpurun_gpu_idle{instance="a",gpu="1"}', values: 1x20 0 1x18}
      - {series: 'gpurun_gpu_idle{instance="b",gpu="0"}', values: 1x40}
      - {series: 'gpurun_queue_waiting_for_gpu{instance="a"}', values: 3x40}
      - {series: 'gpurun_queue_waiting_for_gpu{instance="b"}', values: 0x40}
      - {series: 'gpurun_gpu_ownerless_memory_bytes{instance="a",gpu="0"}', values: 4e9x40}
      - {series: 'gpurun_gpu_ownerless_memory_bytes{instance="b",gpu="0"}', values: 3e8x40}
      - {series: 'gpurun_gpu_failing{instance="a",gpu="0"}', values: 1x40}
      - {series: 'gpurun_gpu_failing{instance="b",gpu="0"}', values: 1x30 0x9}
      - {series: 'gpurun_policy_mistakes{instance="a"}', values: 1x40}
      - {series: 'gpurun_policy_mistakes{instance="b"}', values: 0x40}
      - {series: 'gpurun_policy_broken{instance="a"}', values: 1x40}
      - {series: 'gpurun_policy_broken{instance="b"}', values: 0x38 1}
      - {series: 'gpurun_user_outside_gpus{instance="a",user="ana"}', values: 0 2x29 0x9}
      - {series: 'node_textfile_mtime_seconds{instance="a",file="/x/gpurun.prom"}', values: 0x40}
      - {series: 'node_textfile_mtime_seconds{instance="b",file="/x/gpurun.prom"}', values: 0+60x40}
      - {series: 'node_textfile_mtime_seconds{instance="b",file="/x/apt.prom"}', values: 0x40}
    promql_expr_test:
      - expr: count by (alertname, instance, gpu) (ALERTS{alertstate="firing"})
        eval_time: 39m
        exp_samples:
          - {labels: '{alertname="GpurunLeftover",instance="a"}', value: 1}
          - {labels: '{alertname="GpurunIdleWhilePeopleWait",instance="a",gpu="0"}', value: 1}
          - {labels: '{alertname="GpurunOwnerlessMemory",instance="a",gpu="0"}', value: 1}
          - {labels: '{alertname="GpurunCardFailing",instance="a",gpu="0"}', value: 1}
          - {labels: '{alertname="GpurunPolicyMistake",instance="a"}', value: 1}
          - {labels: '{alertname="GpurunMetricsStale",instance="a"}', value: 1}
          - {labels: '{alertname="GpurunPolicyBroken",instance="a"}', value: 1}
      # The query of docs/dashboard.md: two GPUs for half an hour.
      - expr: sum by (user) (sum_over_time(gpurun_user_outside_gpus[30d:1m])) / 60
        eval_time: 39m
        exp_samples:
          - {labels: '{user="ana"}', value: 1}
