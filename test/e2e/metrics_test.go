package e2e

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/gpurun/gpurun/test/rig"
)

func dashboard(name string) string { return filepath.Join(rig.Root, "packaging", "prometheus", name) }

// tool finds a program on the test's own PATH, where CI has unpacked it.
func tool(t *testing.T, name string) string {
	t.Helper()
	path, err := exec.LookPath(name)
	if err != nil && os.Getenv("CI") == "" {
		t.Skipf("%s is not installed", name)
	}
	rig.Must(t, err)
	return path
}

// busyLab has a working job, an idle one, a leftover and a waiter. It returns the
// idle job's user.
func busyLab(m *rig.Machine) (idler *rig.Machine) {
	idler = m.AsNewUser()
	m.Start("gpurun -d 0 -m 8G gpurun -m 6G simjob alloc 5G busy 90 ready up hold")
	idler.Start("gpurun -d 1 -x simjob alloc 3G ready idle hold")
	abandon(m, m.Start("gpurun -d 2 simjob fork [ setsid alloc 2G ready left hold ] hold"), m.PID("left"))
	m.PID("up")
	m.PID("idle")
	enqueue(m, "-d 1 true")
	m.Await("the idle job to show", func() bool {
		return regexp.MustCompile(`gpurun_gpu_idle\{gpu="1".* 1\n`).MatchString(m.Run("gpurun status --prometheus").Stdout)
	})
	return idler
}

func TestMetrics(t *testing.T) {
	m := machine(t, oneCard+" count=4")
	idler := busyLab(m)
	printed := m.Run("gpurun status --prometheus").Exits(0)
	for _, sample := range []string{
		`user_gpus{user="root"} 2`, `user_reserved_gpus{user="root"} 1`, `user_queued_jobs{user="root"} 1`,
		fmt.Sprint(`user_memory_used_bytes{user="root"} `, 7*gib), fmt.Sprint(`user_memory_reserved_bytes{user="root"} `, 8*gib),
		fmt.Sprintf(`user_memory_reserved_bytes{user="%d"} %d`, idler.UID, 24*gib),
		`gpu_idle{gpu="0",.*} 0`, `gpu_idle{gpu="3",.*} 0`, fmt.Sprint(`gpu_idle_memory_bytes{gpu="1",.*} `, 3*gib),
		"queue_length 1", "queue_waiting_for_gpu 1", `queue_oldest_wait_seconds \d+`,
		"leftover_processes 1", fmt.Sprint("leftover_memory_bytes ", 2*gib),
	} {
		printed.Prints("^gpurun_" + sample + "$")
	}
	for _, job := range m.Status().Jobs {
		printed.Omits(job.ID)
	}

	m.Write("not-a-directory", "")
	m.With("GPURUN_STATE_DIR=not-a-directory").Run("gpurun status --prometheus").Prints("^gpurun_state_readable 0").Omits("^gpurun_queue")
	m.Run("gpurun status --prometheus --mine").Exits(125)
}

func TestAlertRulesWithPromtool(t *testing.T) {
	m := machine(t, oneCard)
	promtool := tool(t, "promtool")
	m.Run(promtool + " check rules --lint-fatal " + dashboard("alerts.yml")).Exits(0)
	m.Run(promtool + " test rules " + dashboard("alerts_test.yml")).Exits(0)

	rules, err := os.ReadFile(dashboard("alerts.yml"))
	rig.Must(t, err)
	printed := m.Run("gpurun status --prometheus")
	for _, name := range regexp.MustCompile(`gpurun_\w+`).FindAllString(string(rules), -1) {
		printed.Prints("^" + name + `\b`)
	}
}

func TestMetricsThroughTheNodeExporter(t *testing.T) {
	m := machine(t, oneCard+" count=4")
	promtool, exporter := tool(t, "promtool"), tool(t, "prometheus-node-exporter")
	busyLab(m)
	rig.Must(t, os.Mkdir(m.Path("textfiles"), 0o755))
	m.Run(dashboard("write-metrics") + " textfiles").Exits(0)
	written := m.Read("textfiles/gpurun.prom")
	m.Run(promtool + " check metrics <textfiles/gpurun.prom").Exits(0)

	listening := regexp.MustCompile(`Listening on" address=(127\.0\.0\.1:\d+)`)
	server := m.Start("timeout 120 " + exporter + " --web.listen-address=127.0.0.1:0 --collector.disable-defaults --collector.textfile --collector.textfile.directory=textfiles")
	t.Cleanup(server.KillGroup)
	server.Says(listening.String())
	client := http.Client{Transport: &http.Transport{}, Timeout: rig.Patience}
	response, err := client.Get("http://" + listening.FindStringSubmatch(server.Stderr())[1] + "/metrics")
	rig.Must(t, err)
	defer func() { _ = response.Body.Close() }()
	served, err := io.ReadAll(response.Body)
	rig.Must(t, err)
	equal(t, "no scrape error", strings.Contains(string(served), "\nnode_textfile_scrape_error 0\n"), true)
	equal(t, "samples served", strings.Count(string(served), "\ngpurun_"), strings.Count(written, "\ngpurun_"))

	m.Set("init mismatch")
	m.Run(dashboard("write-metrics") + " textfiles").Exits(125)
	equal(t, "the file after a failure", m.Read("textfiles/gpurun.prom"), written)
	equal(t, "the files", m.Run("ls -A textfiles").Stdout, "gpurun.prom\n")
}

func TestMetricsCountBorrowing(t *testing.T) {
	ana, bo := lending(t, 1, "")
	borrow(ana, "", "b")
	bo.Run("gpurun -x simjob").Exits(0)
	ana.Ready("b", 2)
	var printed rig.Result
	bo.Await("a second of borrowed time", func() bool {
		printed = bo.Run("gpurun status --prometheus")
		return regexp.MustCompile(`user_borrowed_seconds\{.*\} [1-9]`).MatchString(printed.Stdout)
	})
	printed.Prints(`^gpurun_user_restarts\{.*\} 1$`).Prints(`^gpurun_gpu_lent\{.*\} 1$`).
		Prints(`^gpurun_user_borrowed_gpus\{.*\} 1$`).Prints(`^gpurun_user_reserved_gpus\{.*\} 0$`)
}
