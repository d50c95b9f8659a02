version: "2"

run:
  build-tags: [urfave_cli_no_docs, slurm, containers, soak, bench, recipes]

linters:
  enable: [copyloopvar, depguard, errorlint, gocritic, intrange, misspell, nolintlint, predeclared, revive, unconvert, unparam, wastedassign]
  settings:
    # Imports only go down the floors of docs/architecture.md. To put a package on a
    # floor, add it to both lists of that floor's rule. Any other is on floor 0.
    depguard:
      rules:
        floor-4:
          files: ["!$test", &top "!${config-path}/{cmd,test,examples}/**", &floor4 "!${config-path}/internal/cli/**"]
          deny:
            - {pkg: github.com/gpurun/gpurun/internal/cli, desc: it is on floor 4}
        floor-3:
          files: ["!$test", *top, *floor4, &floor3 "!${config-path}/internal/{launch,status,slurm,clean,doctor,jobs,detach,sweep}/**"]
          deny:
            - {pkg: github.com/gpurun/gpurun/internal/launch, desc: it is on floor 3}
            - {pkg: github.com/gpurun/gpurun/internal/status, desc: it is on floor 3}
            - {pkg: github.com/gpurun/gpurun/internal/slurm, desc: it is on floor 3}
            - {pkg: github.com/gpurun/gpurun/internal/clean, desc: it is on floor 3}
            - {pkg: github.com/gpurun/gpurun/internal/doctor, desc: it is on floor 3}
            - {pkg: github.com/gpurun/gpurun/internal/jobs, desc: it is on floor 3}
            - {pkg: github.com/gpurun/gpurun/internal/detach, desc: it is on floor 3}
            - {pkg: github.com/gpurun/gpurun/internal/sweep, desc: it is on floor 3}
        floor-2:
          files: ["!$test", *top, *floor4, *floor3, &floor2 "!${config-path}/{internal/queue,internal/monitor,internal/report,internal/history,internal/usage,internal/notify,internal/container,internal/machine,placement/machine}/**"]
          deny:
            - {pkg: github.com/gpurun/gpurun/internal/queue, desc: it is on floor 2}
            - {pkg: github.com/gpurun/gpurun/internal/monitor, desc: it is on floor 2}
            - {pkg: github.com/gpurun/gpurun/internal/report, desc: it is on floor 2}
            - {pkg: github.com/gpurun/gpurun/internal/history, desc: it is on floor 2}
            - {pkg: github.com/gpurun/gpurun/internal/usage, desc: it is on floor 2}
            - {pkg: github.com/gpurun/gpurun/internal/machine, desc: it is on floor 2}
            - {pkg: github.com/gpurun/gpurun/placement/machine, desc: it is on floor 2}
            - {pkg: github.com/gpurun/gpurun/internal/notify, desc: it is on floor 2}
            - {pkg: github.com/gpurun/gpurun/internal/container, desc: it is on floor 2}
        floor-1:
          files: ["!$test", *top, *floor4, *floor3, *floor2, "!${config-path}/{supervisor,cleanup,internal/ledger,internal/driver,internal/policy}/*.go"]
          deny:
            - {pkg: github.com/gpurun/gpurun/supervisor$, desc: it is on floor 1}
            - {pkg: github.com/gpurun/gpurun/cleanup, desc: it is on floor 1}
            - {pkg: github.com/gpurun/gpurun/internal/ledger, desc: it is on floor 1}
            - {pkg: github.com/gpurun/gpurun/internal/driver, desc: it is on floor 1}
            - {pkg: github.com/gpurun/gpurun/internal/policy, desc: it is on floor 1}
        ledger:
          files: ["${config-path}/internal/ledger/**"]
          deny:
            - {pkg: github.com/gpurun/gpurun/internal/policy, desc: the ledger only stores}
            - {pkg: github.com/gpurun/gpurun/internal/driver, desc: the ledger only stores}
        cli:
          files: ["${config-path}/internal/cli/**"]
          deny:
            - {pkg: github.com/gpurun/gpurun/internal/ledger, desc: the command line only turns words into a spec}
            - {pkg: github.com/gpurun/gpurun/internal/driver, desc: the command line only turns words into a spec}
        nvml:
          files: ["!${config-path}/internal/driver/**"]
          deny:
            - {pkg: github.com/NVIDIA/go-nvml, desc: only internal/driver talks to the driver}
    errcheck:
      # Closing something that was only read, and printing, cannot be acted on.
      exclude-functions:
        - golang.org/x/sys/unix.Close
        - (*os.File).Close
        - (net.PacketConn).Close
        - os.Remove
        - os.RemoveAll
        - fmt.Fprintf

formatters:
  enable: [gofmt]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
