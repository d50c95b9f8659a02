package container

import (
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// maxFile bounds what is read of an --env-file, or of an engine's configuration.
const maxFile = 4 << 20

// variableOptions sets the job's variables, except those that the command sets itself.
func (r Run) variableOptions(job Job) (words []string) {
	own := r.ownVariables()
	for _, entry := range slices.Concat(r.CardVariables(job.Cards), job.Variables) {
		name, _, _ := strings.Cut(entry, "=")
		value, set := own[name]
		asksForAll := name == runtimeVariable && value == "all"
		if !set || asksForAll {
			words = append(words, "--env", entry)
		}
	}
	return words
}

// ownVariables returns the values that the command gives to variables.
func (r Run) ownVariables() map[string]string {
	var entries []string
	for _, o := range r.options.named("--env-file") {
		for line := range strings.Lines(strings.TrimPrefix(readFile(o.value, maxFile), "\ufeff")) {
			entries = append(entries, strings.TrimSpace(line))
		}
	}
	for _, o := range r.options.named("-e --env") {
		entries = append(entries, o.value)
	}
	values := map[string]string{}
	for _, entry := range entries {
		if name, value, hasValue := strings.Cut(entry, "="); hasValue {
			values[name] = value
		}
	}
	return values
}

// readFile returns the start of a regular file, or "". A pipe is for the engine to read.
func readFile(path string, most int64) string {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return ""
	}
	f, err := os.Open(path)
	if err != nil {
		return ""
	}
	defer f.Close()
	content, _ := io.ReadAll(io.LimitReader(f, most))
	return string(content)
}

// ApptainerPrefixes returns what a variable's name needs before it to get past that
// program's --cleanenv. For any other program there is none.
func ApptainerPrefixes(program string) []string {
	switch name := filepath.Base(program); {
	case name == "apptainer":
		return []string{"APPTAINERENV_"}
	case name == "singularity", strings.HasSuffix(name, ".sif"): // either may be behind these
		return []string{"APPTAINERENV_", "SINGULARITYENV_"}
	}
	return nil
}
