version: "2"

run:
  build-tags: [urfave_cli_no_docs, slurm, soak, bench]

linters:
  enable: [copyloopvar, errorlint, gocritic, intrange, misspell, nolintlint, predeclared, revive, unconvert, unparam, wastedassign]
  settings:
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
