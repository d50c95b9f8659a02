package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/urfave/cli/v2"
	"golang.org/x/sys/unix"

	"github.com/gpurun/gpurun/internal/driver"
	"github.com/gpurun/gpurun/internal/ledger"
	"github.com/gpurun/gpurun/internal/report/history"
	"github.com/gpurun/gpurun/internal/slurm"
	"github.com/gpurun/gpurun/internal/sys/proc"
	"github.com/gpurun/gpurun/internal/sys/slurmconf"
	"github.com/gpurun/gpurun/internal/ui/text"
	"github.com/gpurun/gpurun/placement"
)

func doctorCommand() *command {
	var driverTimeout time.Duration
	return &command{
		Command: cli.Command{
			Name:      "doctor",
			ArgsUsage: "[options]",
			Usage:     "say which guarantees hold on this machine",
			Description: `Say which of gpurun's guarantees hold on this machine, and what to do about each
that does not. Put the output in a bug report. The status is 1 if no job could
run on a GPU.

Examples:
  gpurun doctor
`,
			Flags: flags(
				driverTimeoutOption(&driverTimeout),
			),
		},
		reserved: true,
		run:      func(in *invocation) (exit, error) { return runDoctor(in, driverTimeout) },
	}
}

// doctor prints findings as it makes them.
type doctor struct{ failed bool }

func (d *doctor) print(level, subject, finding, advice string) {
	fmt.Printf("%-4s  %-10s %s\n", level, subject, text.Safe(finding))
	if advice != "" {
		fmt.Printf("%17s-> %s\n", "", text.Safe(advice))
	}
}

func (d *doctor) ok(subject, finding string)           { d.print("ok", subject, finding, "") }
func (d *doctor) warn(subject, finding, advice string) { d.print("warn", subject, finding, advice) }

func (d *doctor) fail(subject, finding, advice string) {
	d.failed = true
	d.print("FAIL", subject, finding, advice)
}

func runDoctor(in *invocation, driverTimeout time.Duration) (exit, error) {
	in.refuseArguments()
	if err := in.usageError(); err != nil {
		return 0, err
	}
	client := driver.Client{Timeout: driverTimeout}
	defer client.Close()
	var system unix.Utsname
	_ = unix.Uname(&system)
	fmt.Printf("%s, %s, Linux %s, user %d\n\n", in.build, runtime.GOARCH, unix.ByteSliceToString(system.Release[:]), os.Geteuid())

	var d doctor
	began := time.Now()
	reading, err := client.Read(context.Background(), driver.Query{Depth: driver.Full})
	if err != nil {
		broken, _ := errors.AsType[*driver.Error](err)
		d.fail("driver", err.Error(), cmp.Or(broken, &driver.Error{}).Hint)
	} else {
		d.driver(reading, time.Since(began))
		d.processes(reading)
		d.visible(reading.Snapshot)
	}
	d.kernel()
	d.state()
	d.slurm(reading.GPUs)
	if d.failed {
		return exitProblem, nil
	}
	return exitOK, nil
}

func (d *doctor) driver(r driver.Reading, took time.Duration) {
	finding := fmt.Sprintf("version %s; a first answer takes %d ms", cmp.Or(r.Version, "unknown"), took.Milliseconds())
	if took > time.Second {
		d.warn("driver", finding, "every launch waits as long; start nvidia-persistenced")
	} else {
		d.ok("driver", finding)
	}
	usable := 0
	for _, g := range r.GPUs {
		subject, about := "GPU "+g.Label(), strings.TrimSpace(g.Name+" "+g.UUID)
		switch {
		case g.Fault != "":
			d.warn(subject, strings.TrimSpace(about+" "+string(g.Fault)), "no job is placed on it; see nvidia-smi and dmesg")
			continue
		case g.Total == placement.Unknown:
			d.warn(subject, about+" does not report its memory", "no job is placed on it")
			continue
		case g.Unified:
			d.warn(subject, about+" shares the host's memory", "jobs are placed by MemAvailable, and their verdict is 'unverified'")
		case g.OneProcess:
			d.ok(subject, about+", in exclusive compute mode")
		default:
			d.ok(subject, about+", "+text.Bytes(g.Total))
		}
		usable++
	}
	switch {
	case usable == 0:
		d.fail("GPUs", "none is usable", "only --allow-cpu can run a job")
	case r.IndicesSafe():
		d.ok("numbers", "jobs get nvidia-smi's indices")
	default:
		d.warn("numbers", "jobs get UUIDs, since an index could name another GPU here", "some releases of vLLM and DeepSpeed need --ids index")
	}
}

func (d *doctor) processes(r driver.Reading) {
	const lost = "verdicts go by each card's total; peaks, notes and --max-memory do not work"
	unlisted := slices.ContainsFunc(r.GPUs, func(g placement.GPU) bool { return g.Fault == "" && !g.Listed })
	blank := slices.ContainsFunc(r.GPUs, func(g placement.GPU) bool {
		return slices.ContainsFunc(g.Processes, func(p placement.Process) bool { return p.Bytes == placement.Unknown })
	})
	switch {
	case r.Unlisted != "":
		d.warn("PIDs", r.Unlisted, lost+"; upgrade the driver")
		return
	case unlisted:
		d.warn("PIDs", "a GPU does not list its processes", lost)
		return
	case r.ForeignPIDs:
		d.warn("PIDs", "the driver gives the host's PIDs, not this container's", lost+"; use --pid=host or driver 565 or later")
		return
	case proc.InContainer():
		d.ok("PIDs", "the driver's are this container's; processes outside it are not listed")
	default:
		d.ok("PIDs", "the driver's are this machine's")
	}
	switch {
	case blank || r.Unsized:
		d.warn("memory", "the driver does not say how much each process holds", "peaks, notes and --max-memory do not work, and reservations count in full")
	case slices.ContainsFunc(r.GPUs, func(g placement.GPU) bool { return len(g.Processes) > 0 }):
		d.ok("memory", "the driver says how much each process holds")
	default:
		d.print("-", "memory", "not checked: no process is on a GPU to read a figure for", "")
	}
}

func (d *doctor) visible(s placement.Snapshot) {
	value, set := os.LookupEnv(visibleVariable)
	t, err := visibleTarget(s.GPUs)
	switch f, _ := errors.AsType[failure](err); {
	case len(s.GPUs) == 0:
	case err != nil:
		d.fail("visible", err.Error(), f.hint)
	case t.ambiguous:
		d.warn("visible", t.narrowed+" may follow CUDA's own order, as the models differ", "set "+orderVariable+"="+busOrder)
	case t.narrowed != "" && slurm.Step() == "":
		d.warn("visible", t.narrowed+" leaves only "+placement.Describe(t.gpus...), "unset it to let gpurun choose among all")
	case set:
		d.ok("visible", visibleVariable+"="+value+" leaves "+placement.Describe(t.gpus...))
	default:
		d.ok("visible", visibleVariable+" is not set")
	}
}

func (d *doctor) kernel() {
	if err := unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0); err != nil {
		d.fail("kernel", "orphans cannot be adopted: "+err.Error(), "gpurun needs Linux 4.18 or later, and prctl")
	} else {
		d.ok("kernel", "orphans can be adopted, so no process escapes a job")
	}
	if !proc.Usable() {
		d.warn("/proc", proc.ErrForeign.Error(), "jobs are ended, but not named, measured or recorded; mount /proc anew")
		return
	}
	if proc.HasPidfd() {
		d.ok("kernel", "pidfds keep signals from a process that reuses a PID")
	} else {
		d.warn("kernel", "there are no pidfds", "a start time is checked just before each signal instead; Linux 5.3 has them")
	}
	if proc.HasChildrenFiles() {
		d.ok("kernel", "/proc lists each process's children")
	} else {
		d.warn("kernel", "/proc does not list children", "all of /proc is read instead, which is slower; see CONFIG_PROC_CHILDREN")
	}
	if _, err := proc.ReadStat(1); err != nil {
		d.warn("/proc", "other users' processes are hidden", "status shows their PIDs and sizes, but no names")
	}
}

func (d *doctor) state() {
	book := ledger.Ledger{Path: ledger.DefaultPath()}
	err := book.Check()
	state, readErr := book.Read()
	info, statErr := os.Stat(book.Path)
	switch err = cmp.Or(err, readErr, statErr); {
	case err != nil:
		d.warn("state", err.Error(), "jobs run unreserved, and --exclusive fails; set GPURUN_STATE_DIR")
	case info.Mode().Perm() != 0o777:
		d.warn("state", book.Path+" is closed to some users", "their jobs cannot share claims with yours; chmod 1777 it")
	case state.Skipped > 0:
		d.warn("state", fmt.Sprintf("%s has %d live records that this release cannot read", book.Path, state.Skipped), "upgrade gpurun")
	default:
		d.ok("state", fmt.Sprintf("%s is shared by all users: %d running, %d queued", book.Path, len(state.Jobs), len(state.Queue)))
	}
	if line, ok := abandonedLine(state); ok {
		d.warn("leftovers", line, "run 'gpurun clean'")
	}

	store, err := history.Default()
	if err == nil {
		if err = os.MkdirAll(store.Dir, 0o700); err == nil {
			err = unix.Access(store.Dir, unix.W_OK)
		}
	}
	if err != nil {
		d.warn("history", "runs are not recorded: "+err.Error(), "--min-free auto takes an idle GPU each time")
	} else {
		d.ok("history", "runs are recorded in "+store.Dir)
	}
}

func (d *doctor) slurm(gpus []placement.GPU) {
	conf := slurmconf.Path()
	if conf == "" {
		return
	}
	missing, err := slurm.MissingSettings(conf)
	if err != nil {
		d.warn("slurm", err.Error(), "run this as a user who can read it")
		return
	}
	for _, setting := range missing {
		d.warn("slurm", "the configuration lacks "+setting, "")
	}
	if len(missing) == 0 {
		d.ok("slurm", conf+" has the settings that the hooks need")
	}
	if len(gpus) == 0 {
		return
	}
	host, _ := os.Hostname()
	host, _, _ = strings.Cut(host, ".")
	node := cmp.Or(os.Getenv("SLURMD_NODENAME"), host)
	order, err := slurm.Order(gpus, conf, node)
	if err != nil {
		d.warn("slurm", fmt.Sprintf("the GPUs of node %s cannot be mapped: %v", node, err), "the hooks will say 'unverified'; give them --gpu-map")
		return
	}
	labels := make([]string, len(order))
	for i, uuid := range order {
		labels[i] = "?"
		if g, ok := (placement.Snapshot{GPUs: gpus}).Find(uuid); ok {
			labels[i] = g.Label()
		}
	}
	finding := fmt.Sprintf("Slurm's GPUs from 0 on are nvidia-smi's %s on node %s", strings.Join(labels, ","), node)
	switch {
	case slices.Contains(labels, "?"):
		d.warn("slurm", finding, "gres.conf names a device that the driver does not show")
	case !slices.Equal(order, placement.UUIDs(gpus)[:min(len(order), len(placement.UUIDs(gpus)))]):
		d.warn("slurm", finding, "the hooks follow this, but jobs without ConstrainDevices=yes use the wrong card")
	default:
		d.ok("slurm", finding)
	}
}
