package client

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

const (
	// Patience is the longest wait for an answer that can be asked for again.
	Patience       = 12 * time.Second
	configPatience = 5 * time.Second
	// SubmitPatience is the longest wait for sbatch.
	SubmitPatience = time.Minute
)

// A Script is a batch script, with all that sbatch is given beside it.
type Script struct {
	Options, Env []string
	Dir, Text    string
}

// parsable matches 123 or 123;cluster. A site's wrapper may print lines of its own.
const parsable = `(?m)^(\d+)(;\S+)?$`

// Submit returns the job's ID, and any notice of the site's. After an error the job may
// be queued all the same.
func Submit(ctx context.Context, s Script) (id, notice string, err error) {
	sbatch := call{args: append([]string{"sbatch"}, s.Options...), patience: SubmitPatience, env: s.Env, dir: s.Dir, stdin: s.Text}
	output, notice, err := sbatch.run(ctx)
	if err != nil {
		return "", "", err
	}
	ids := regexp.MustCompile(parsable).FindAllStringSubmatch(output, -1)
	if len(ids) != 1 {
		return "", "", fmt.Errorf("sbatch printed no job ID, but %q", output)
	}
	return ids[0][1], notice, nil
}

// A Config is what gpurun needs of the cluster's.
type Config struct {
	// Cluster is its name, or empty if the controller has not answered.
	Cluster      string
	MaxArraySize int
}

// ReadConfig asks the controller.
func ReadConfig(ctx context.Context) Config {
	output, _, _ := call{args: []string{"scontrol", "show", "config"}, patience: configPatience}.run(ctx)
	return parseConfig(output)
}

// MaxArraySize            = 1001
func parseConfig(output string) (c Config) {
	for line := range strings.Lines(output) {
		key, value, _ := strings.Cut(line, "=")
		switch strings.TrimSpace(key) {
		case "ClusterName":
			c.Cluster = strings.TrimSpace(value)
		case "MaxArraySize":
			c.MaxArraySize, _ = strconv.Atoi(strings.TrimSpace(value))
		}
	}
	return c
}

// Cancel ends jobs, which get only the site's KillWait to do so.
func Cancel(ctx context.Context, ids []string) error { return scancel(ctx, ids) }

// CancelPending leaves alone those of the jobs that have started.
func CancelPending(ctx context.Context, ids []string) error {
	return scancel(ctx, ids, "--state="+string(Pending))
}

// Signal sends a signal to the batch processes of running jobs.
func Signal(ctx context.Context, ids []string, signal int) error {
	return scancel(ctx, ids, "--batch", "--signal="+strconv.Itoa(signal))
}

func scancel(ctx context.Context, ids []string, options ...string) error {
	if len(ids) == 0 {
		return nil
	}
	_, _, err := call{args: slices.Concat([]string{"scancel"}, options, inRanges(ids)), patience: SubmitPatience}.run(ctx)
	return err
}

// inRanges writes tasks that follow each other as 7_[0-99], which is one request.
func inRanges(ids []string) (ranges []string) {
	for len(ids) > 0 {
		array, index, isTask := strings.Cut(ids[0], "_")
		first, _ := strconv.Atoi(index)
		n := 1
		for isTask && n < len(ids) && ids[n] == fmt.Sprintf("%s_%d", array, first+n) {
			n++
		}
		word := ids[0]
		if n > 1 {
			word = fmt.Sprintf("%s_[%d-%d]", array, first, first+n-1)
		}
		ranges, ids = append(ranges, word), ids[n:]
	}
	return ranges
}
