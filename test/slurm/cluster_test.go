//go:build slurm

// Package slurm tests gpurun on a real Slurm, with two nodes on this host and
// simulated GPUs. It needs root.
package slurm

import (
	"fmt"
	"os"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/gpurun/gpurun/test/rig"
)

// Slurm's daemons and the hooks signal as root, and must reach nothing of the host's.
func TestMain(m *testing.M) { os.Exit(rig.MainContained(m)) }

// Slurm takes a user that the system knows. Nothing here signals by user.
const user = "nobody"

// The minors are shuffled: Slurm's GPU 0 is /dev/nvidia0, which is the driver's 2.
const gpus = "gpu Card minor=1\ngpu Card minor=3\ngpu Card minor=0\ngpu Card minor=2"

type cluster struct {
	*rig.Machine
	script string
}

// firstJob keeps the clusters' job IDs apart, since they share a process table.
var firstJob atomic.Int32

// newCluster starts a cluster whose hooks have these options.
func newCluster(t *testing.T, options string, settings ...string) cluster {
	t.Parallel()
	c := cluster{rig.New(t, gpus), rig.Root + "/testdata/slurm-up.sh "}
	c.Write("hooks", "")
	for _, hook := range []string{"prolog", "epilog"} {
		c.Write(hook, fmt.Sprintf("#!/bin/sh\nLD_LIBRARY_PATH=%s exec %s/gpurun slurm %s --grace 0.3 %s 2>>%[1]s/hooks\n", c.Dir, rig.Bin, hook, options))
	}
	c.up("", append([]string{"Prolog=" + c.Path("prolog"), "Epilog=" + c.Path("epilog")}, settings...))
	return c
}

func (c cluster) up(prefix string, settings []string) {
	if c.Run("sh -c 'command -v slurmctld && command -v slurmd && command -v munged'").Code != 0 {
		if os.Getenv("CI") != "" {
			c.T.Fatal("CI must run these tests: they need Slurm")
		}
		c.T.Skip("this needs Debian's slurmctld, slurmd, slurm-client, munge and iproute2")
	}
	// munged refuses a path that others can write to.
	rig.Must(c.T, os.Chmod(c.Dir, os.ModeSticky|0o777))
	settings = append(settings, fmt.Sprint("FirstJobId=", firstJob.Add(100)))
	c.T.Cleanup(func() {
		if c.T.Failed() {
			for _, log := range []string{"hooks", "c/log/slurmctld.log", "c/log/n1.log", "c/log/n2.log"} {
				c.T.Logf("%s:\n%s", log, c.Read(log))
			}
		}
		_ = c.Command(c.script + "down " + c.Path("c")).Run()
	})
	c.Run(prefix + c.script + "up " + c.Path("c") + " " + strings.Join(settings, " ")).Exits(0)
}

func (c cluster) admin(line string) rig.Result {
	c.T.Helper()
	return c.Run(c.script + "run " + c.Path("c") + " " + line)
}

func (c cluster) asUser(line string) string {
	return fmt.Sprintf("%srun %s setpriv --reuid=%s --regid=65534 --clear-groups %s", c.script, c.Path("c"), user, line)
}

// submit runs a batch script, and returns the job's ID.
func (c cluster) submit(options, script string) string {
	c.T.Helper()
	name := fmt.Sprintf("batch%d", firstJob.Add(1))
	c.Write(name, "#!/bin/bash\n"+script+"\n")
	return strings.TrimSpace(c.Run(c.asUser("sbatch --parsable -o %j.log --open-mode=append " + options + " " + name)).Exits(0).Stdout)
}

// hookSays waits for a line from the hooks.
func (c cluster) hookSays(pattern string) {
	c.T.Helper()
	re := regexp.MustCompile("(?m)^gpurun: " + pattern)
	c.Await("a hook to say "+pattern, func() bool { return re.MatchString(c.Read("hooks")) })
}

func (c cluster) jobIs(id, state string) {
	c.T.Helper()
	c.Await("job "+id+" to be "+state, func() bool { return strings.Contains(c.admin("scontrol show job "+id).Stdout, "JobState="+state) })
}

// startAgain spares a requeued job Slurm's wait of two minutes. "now" is too soon: slurmd
// refuses a credential made in the second in which it revoked the job's last one.
func (c cluster) startAgain(id string) {
	c.T.Helper()
	c.jobIs(id, "PENDING")
	c.admin("scontrol update StartTime=now+1 JobId=" + id).Exits(0)
}

// drained waits for a node's hooks to end, and returns why it is drained, if it is.
func (c cluster) drained(node string) (reason string) {
	c.T.Helper()
	c.Await("the epilogs", func() bool { return c.admin("squeue -h -t completing").Stdout == "" })
	return strings.TrimSuffix(strings.TrimSpace(c.admin("sinfo -h -o %E -n "+node).Stdout), "none")
}

func equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}
