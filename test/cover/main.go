// Command cover runs a command, such as go test, and writes a profile of the
// product's statements that any process built under it has reached.
//
//	cover PROFILE COMMAND [ARG...]
//
// go build -cover will not do. It writes its counters at a normal exit, but the
// probe is killed, the keeper often is, and gpurun may die of its job's signal.
// Here an overlay gives the compiler sources that count in one shared mapping of
// a file, so a statement is on record as soon as it is reached.
package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

func main() {
	if len(os.Args) < 3 {
		fmt.Fprintf(os.Stderr, "usage: cover PROFILE COMMAND [ARG...]\n")
		os.Exit(2)
	}
	if err := run(os.Args[1], os.Args[2:]); err != nil {
		fmt.Fprintf(os.Stderr, "cover: %v\n", err)
		os.Exit(1)
	}
}

func run(profile string, command []string) error {
	dir, err := os.MkdirTemp("", "gpurun-cover-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	overlay, err := instrumentProduct(dir)
	if err != nil {
		return err
	}

	cmd := exec.Command(command[0], command[1:]...)
	cmd.Env = append(os.Environ(), "GOFLAGS="+os.Getenv("GOFLAGS")+" -overlay="+overlay.path())
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	// What failing tests reached is still worth having.
	failure := cmd.Run()

	hits, err := os.ReadFile(overlay.hitsPath())
	if err != nil {
		return err
	}
	fmt.Print(summary(overlay.blocks, hits))
	return errors.Join(failure, os.WriteFile(profile, formatProfile(overlay.blocks, hits), 0o644))
}

// formatProfile writes what go tool cover reads.
func formatProfile(blocks []block, hits []byte) []byte {
	profile := []byte("mode: set\n")
	for i, b := range blocks {
		profile = fmt.Appendf(profile, "%s:%s %d %d\n", b.file, b.span, b.statements, hits[i])
	}
	return profile
}

type tally struct{ reached, all int }

// summary gives each package a line, and one to the whole.
func summary(blocks []block, hits []byte) string {
	var packages []string
	tallies := map[string]tally{}
	for i, b := range blocks {
		pkg := strings.TrimPrefix(filepath.Dir(b.file), module+"/")
		if _, seen := tallies[pkg]; !seen {
			packages = append(packages, pkg)
		}
		for _, name := range []string{pkg, "total"} {
			t := tallies[name]
			tallies[name] = tally{t.reached + b.statements*int(hits[i]), t.all + b.statements}
		}
	}
	var lines strings.Builder
	for _, name := range append(packages, "total") {
		t := tallies[name]
		fmt.Fprintf(&lines, "%-28s %5.1f%% of %d statements\n", name, 100*float64(t.reached)/float64(t.all), t.all)
	}
	return lines.String()
}
