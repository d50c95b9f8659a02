package doctor

import (
	"context"
	"fmt"
	"os"
	"time"

	"github.com/gpurun/gpurun/internal/policy"
	"github.com/gpurun/gpurun/internal/sys/slurmjob"
	"github.com/gpurun/gpurun/placement"
)

// checkPolicy shows the mistakes in the house rules, and those rules that apply to
// the caller. gpus is empty if the driver did not answer.
func checkPolicy(ctx context.Context, gpus []placement.GPU) (findings []Finding) {
	const subject = "policy"
	if slurmjob.Step() != "" {
		return []Finding{ok(subject, "house rules do not apply inside a Slurm job")}
	}
	p := policy.Load(ctx)
	if p.Path == "" {
		return []Finding{ok(subject, "there are no house rules")}
	}
	now := time.Now()
	for _, mistake := range p.Mistakes(gpus, now) {
		findings = append(findings, warn(subject, mistake, ""))
	}

	lines := describeRules(p, gpus, now)
	if len(lines) == 0 {
		return append(findings, ok(subject, "no rule of "+p.Path+" applies to you"))
	}
	findings = append(findings, ok(subject, "these rules of "+p.Path+" apply to you:"))
	for _, line := range lines {
		findings = append(findings, ok(subject, "  "+line))
	}
	return findings
}

func describeRules(p policy.Policy, gpus []placement.GPU, now time.Time) (lines []string) {
	for _, rule := range p.For(os.Geteuid()).Written() {
		lines = append(lines, rule.Text)
	}
	if p.UsageDir != "" {
		lines = append(lines, fmt.Sprintf("usage_dir = %q", p.UsageDir))
	}
	if len(gpus) == 0 {
		return append(lines, p.CardRules(now)...)
	}
	return append(lines, policy.Summarize(p.Restrictions(gpus, now))...)
}
