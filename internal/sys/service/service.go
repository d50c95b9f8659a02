// Package service recognises the processes that serve a container. podman has no
// daemon, so they descend from whichever job happened to call it.
package service

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/gpurun/gpurun/internal/sys/proc"
)

// A Kind is what a process does for a container.
type Kind int

// The kinds.
const (
	None Kind = iota
	// Shared serves all of the user's containers, and is no part of any job.
	Shared
	// Monitor is the parent of one container, and starts its Cleanup.
	Monitor
	// Cleanup unmounts and removes a container that has ended.
	Cleanup
	// Attendant carries a container's output, network or files, and ends after it.
	Attendant
	// Init ends its container as soon as its one command has ended.
	Init
)

// EndsByItself reports whether a signal could only keep the process from tidying up.
func (k Kind) EndsByItself() bool { return k == Monitor || k == Cleanup }

// names are all that deserve a closer look. podman runs itself again as "exe".
var names = []string{
	"podman", "podman pause", "exe", "conmon", "catatonit", "aardvark-dns", "slirp4netns", "pasta", "pasta.avx2", "passt.avx2",
	"rootlessport", "fuse-overlayfs", "podman-init", "docker-init", "tini", "dumb-init",
}

// Of costs nothing for a process of any other name.
func Of(p proc.Stat) Kind {
	if !slices.Contains(names, p.Name) {
		return None
	}
	if proc.Getenv(p.PID, "_PODMAN_PAUSE") == "1" {
		return Shared
	}
	kind := classify(p.Name, proc.Cmdline(p.PID))
	if kind == Monitor && slices.ContainsFunc(proc.Children(p), isInfraProgram) {
		return Shared
	}
	return kind
}

// A pod's infra container holds the namespaces of all its others. It is known by its usual
// program or its usual name, since a user may change either.

func isInfraProgram(p proc.Stat) bool {
	if p.Name != "catatonit" && p.Name != "pause" {
		return false
	}
	command := strings.Join(proc.Cmdline(p.PID), " ")
	return command == "/catatonit -P" || command == "/pause"
}

func isInfraName(name string) bool {
	const shortID = 12
	pod, found := strings.CutSuffix(name, "-infra")
	return found && len(pod) == shortID && strings.Trim(pod, "0123456789abcdef") == ""
}

// IsShared reports whether p must outlive the job that started it.
func IsShared(p proc.Stat) bool { return Of(p) == Shared }

func classify(name string, args []string) Kind {
	switch name {
	case "podman pause":
		return Shared
	case "aardvark-dns":
		if strings.HasSuffix(wordAfter(args, "--config"), "/aardvark-dns") {
			return Shared
		}
		return None
	case "conmon":
		return classifyConmon(args)
	case "podman", "exe":
		return classifyPodman(args)
	case "slirp4netns", "pasta", "pasta.avx2", "passt.avx2":
		if slices.ContainsFunc(args, isSharedNetwork) {
			return Shared
		}
		return Attendant
	case "rootlessport", "fuse-overlayfs":
		return Attendant
	}
	return Init
}

// classifyConmon asks for a container's ID, since a job's own program may have this name.
func classifyConmon(args []string) Kind {
	const idLength = 64
	switch {
	case len(args) == 0: // it is turning into its Cleanup
		return Monitor
	case len(wordAfter(args, "-c")) != idLength:
		return None
	case isInfraName(wordAfter(args, "-n")):
		return Shared
	}
	return Monitor
}

func classifyPodman(args []string) Kind {
	switch {
	case len(args) == 0 || !slices.Contains([]string{"podman", "docker"}, filepath.Base(args[0])):
		return None
	case wordAfter(args, "container") == "cleanup":
		return Cleanup
	}
	return Attendant
}

// isSharedNetwork spots the path of the namespace in which podman keeps its bridges.
func isSharedNetwork(arg string) bool {
	return strings.Contains(arg, "/rootless-netns") || strings.Contains(arg, "/rootless-cni-ns")
}

func wordAfter(args []string, word string) string {
	at := slices.Index(args, word)
	if at < 0 || at+1 == len(args) {
		return ""
	}
	return args[at+1]
}
