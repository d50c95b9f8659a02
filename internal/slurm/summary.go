package slurm

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gpurun/gpurun/internal/holding"
	"github.com/gpurun/gpurun/internal/sys/users"
	"github.com/gpurun/gpurun/internal/ui/text"
	"github.com/gpurun/gpurun/placement"
)

// Summary is one line that tells an administrator everything:
//
//	epilog job 7 (alice) GPU 1: clean; ended pid 812 (python, alice, 4 GiB)
func (h Hook) Summary(r Report) string {
	gpus := "no GPU"
	if len(r.GPUs) > 0 {
		gpus = placement.Describe(r.GPUs...)
	} else if h.Job.GPUs != "" {
		gpus = "Slurm's GPU " + h.Job.GPUs
	}
	parts := []string{fmt.Sprintf("%s job %s (%s) %s: %s", h.Name, h.Job.ID, users.Name(h.Job.UID), gpus, r.Result)}
	if findings := slices.Concat(r.Problems, r.Remarks); len(findings) > 0 {
		parts[0] += ": " + text.List(findings, 4)
	}
	var ended []string
	for _, holder := range r.Ended {
		ended = append(ended, describe(holder))
	}
	switch {
	case len(ended) > 0 && h.DryRun:
		parts = append(parts, "would end "+text.List(ended, 4))
	case len(ended) > 0:
		parts = append(parts, "ended "+text.List(ended, 4))
	case r.Result != Clean:
		parts = append(parts, "nothing was killed")
	}
	if h.Drains(r.Result) {
		parts = append(parts, "draining the node")
	}
	return strings.Join(parts, "; ")
}

// describe gives the program but not its arguments, which may hold secrets that
// do not belong in a system log.
func describe(h holding.Holder) string {
	var details []string
	if len(h.Command) > 0 {
		details = append(details, text.Cut(filepath.Base(h.Command[0]), 32))
	}
	if h.User != placement.Unknown {
		details = append(details, users.Name(h.User))
	}
	if h.Bytes() > 0 {
		details = append(details, text.Bytes(h.Bytes()))
	}
	return fmt.Sprintf("pid %d (%s)", h.ID.PID, strings.Join(details, ", "))
}
