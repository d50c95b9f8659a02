# Alert rules for gpurun's metrics. Name this file under rule_files in prometheus.yml.
groups:
  - name: gpurun
    rules:
      - alert: GpurunLeftover
        expr: gpurun_leftover_processes > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Processes remain of a killed job on {{ $labels.instance }}"
          description: "'gpurun status' shows them, and 'gpurun clean' ends them."

      - alert: GpurunIdleWhilePeopleWait
        expr: gpurun_gpu_idle == 1 and on (instance) gpurun_queue_waiting_for_gpu > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "GPU {{ $labels.gpu }} of {{ $labels.instance }} is held but idle, while jobs wait"
          description: "'gpurun status' shows who holds it. The policy's idle_timeout ends such jobs."

      - alert: GpurunOwnerlessMemory
        expr: gpurun_gpu_ownerless_memory_bytes > 2^30
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "Memory on GPU {{ $labels.gpu }} of {{ $labels.instance }} has no live owner"
          description: "'gpurun status' shows what probably pins it."

      - alert: GpurunCardFailing
        expr: gpurun_gpu_failing == 1
        labels: {severity: warning}
        annotations:
          summary: "GPU {{ $labels.gpu }} of {{ $labels.instance }} has failed a job"
          description: "'gpurun doctor' names the cause."

      - alert: GpurunPolicyMistake
        expr: gpurun_policy_mistakes > 0
        for: 10m
        labels: {severity: info}
        annotations:
          summary: "The policy file of {{ $labels.instance }} has a mistake"
          description: "'gpurun doctor' names it."

      - alert: GpurunPolicyBroken
        expr: gpurun_policy_broken == 1
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "The policy file of {{ $labels.instance }} is broken, so no rule binds new jobs"
          description: "'gpurun doctor' names the cause."

      - alert: GpurunMetricsStale
        expr: time() - node_textfile_mtime_seconds{file=~"(.*/)?gpurun\\.prom"} > 600
        labels: {severity: warning}
        annotations:
          summary: "gpurun's metrics on {{ $labels.instance }} are over 10 minutes old"
          description: "The driver may not answer. See 'journalctl -u gpurun-metrics'."
