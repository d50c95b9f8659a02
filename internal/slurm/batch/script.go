package batch

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/gpurun/gpurun/internal/job"
	"github.com/gpurun/gpurun/internal/slurm/client"
	"github.com/gpurun/gpurun/internal/ui/text"
)

const (
	// Warning is the signal by which Slurm tells gpurun that a job's time is nearly up. It
	// comes up to a minute early, so it is not passed on to the job.
	Warning = syscall.SIGXCPU
	// Slack is for clocks that count in seconds, and for the verdict.
	Slack = 3 * time.Second

	// Entry is the word after `gpurun slurm` in a batch script.
	Entry     = "task"
	tagPrefix = "gpurun:"
)

// WarningAhead is how long before the time limit the Warning comes, at least.
func WarningAhead(spec job.Spec) time.Duration {
	const longest = 65535 * time.Second // that sbatch takes
	return min(spec.Grace.Truncate(time.Second)+30*time.Second, longest)
}

// An order is all that a batch script is made from.
type order struct {
	job.Submission
	// program is gpurun's path, and store the history's.
	program, store string
	// runs is how many tasks a feed has.
	runs int
	// dependencies are such as afterok:7.
	dependencies []string
	// conf is today's SLURM_CONF: a requeue goes to the cluster that will be asked about it.
	conf string
}

// script has none of the user's words: gpurun reads those from the store.
func (o order) script() client.Script {
	lines := []string{
		"#!/bin/sh",
		"gpurun=" + text.Quote(o.program),
		`[ -x "$gpurun" ] || gpurun=gpurun`,
		`exec "$gpurun" ` + text.Quote("slurm", Entry, o.store, o.ID),
	}
	return client.Script{Options: slices.Concat(o.defaults(), o.Sbatch, o.fixed()), Env: o.environment(), Dir: o.Dir, Text: strings.Join(lines, "\n") + "\n"}
}

// defaults come before the user's options, which overrule them.
func (o order) defaults() []string {
	options := []string{
		"--job-name=" + cmp.Or(o.Name, text.Safe(filepath.Base(o.Command[0]))), "--nodes=1", "--export=ALL", "--kill-on-invalid-dep=yes",
		fmt.Sprintf("--signal=B:%d@%d", Warning, WarningAhead(o.Spec)/time.Second),
	}
	if o.TimeLimit > 0 {
		options = append(options, fmt.Sprintf("--time=%d", Limit(o.Spec)/time.Minute))
	}
	if o.Held {
		options = append(options, "--hold")
	}
	return options
}

// fixed come last. Those that the user may give too have both values.
func (o order) fixed() []string {
	options := []string{"--parsable", "--open-mode=append", "--output=" + literal(o.Log)}
	join := func(to option, separator string, ours ...string) {
		if users, _ := to.last(o.Sbatch); users != "" {
			ours = append([]string{users}, ours...)
		}
		options = append(options, "--"+to.long+"="+strings.Join(ours, separator))
	}
	join(commentOption, " ", tagPrefix+o.ID)
	if o.Count > 0 && len(gpusIn(o.Sbatch)) == 0 {
		join(gresOption, ",", fmt.Sprint("gpu:", o.Count))
	}
	if len(o.dependencies) > 0 {
		join(dependencyOption, ",", o.dependencies...)
	}
	if o.IsFeed {
		array := fmt.Sprint("--array=0-", o.runs-1)
		if o.MaxRunning > 0 {
			array += fmt.Sprint("%", o.MaxRunning)
		}
		options = append(options, array)
	}
	return options
}

// literal keeps sbatch from taking a path for a pattern. A backslash turns all of them off.
func literal(path string) string {
	if strings.Contains(path, `\`) {
		return strings.ReplaceAll(path, `\`, `\\`)
	}
	return strings.ReplaceAll(path, "%", "%%")
}

// environment leaves out what is true only where the job was given, and the variables that
// stand for refused options.
func (o order) environment() []string {
	env := client.Without(o.Env, "CUDA_VISIBLE_DEVICES=", "GPURUN_JOB_", "SLURM_CONF=", "SLURM_CLUSTERS=",
		"SBATCH_WAIT=", "SBATCH_ARRAY_INX=", "SBATCH_CLUSTERS=", "SBATCH_ERROR=")
	if withinJob := len(client.Without(env, "SLURM_JOB_ID=")) < len(env); withinJob {
		env = client.Without(env, "SLURM_", "SLURMD_", "SRUN_")
	}
	if o.conf != "" {
		env = append(env, "SLURM_CONF="+o.conf)
	}
	return env
}

// taggedJob returns the ID of the job or the feed that a comment names, or "". A site may
// add words of its own.
func taggedJob(comment string) string {
	at := strings.LastIndex(comment, tagPrefix)
	if at < 0 {
		return ""
	}
	tag := comment[at+len(tagPrefix):]
	return strings.TrimSuffix(tag, strings.TrimLeft(tag, "0123456789abcdefghijklmnopqrstuvwxyz"))
}

// submitted returns the ID under which a job was given to Slurm.
func submitted(id string) string { return cmp.Or(job.FeedOf(id), id) }
