package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/gpurun/gpurun/test/rig"
)

// Each section of the page has its trouble brought about, and must quote only what
// gpurun then says.
func TestTroubleshootingQuotesRealMessages(t *testing.T) {
	t.Parallel()
	page, err := os.ReadFile(filepath.Join(rig.Root, "docs", "troubleshooting.md"))
	rig.Must(t, err)
	for _, section := range strings.Split(string(page), "\n## ")[1:] {
		title, body, _ := strings.Cut(section, "\n")
		quotes := quotedMessages(body)
		if len(quotes) == 0 {
			continue
		}
		t.Run(title, func(t *testing.T) {
			provoke, known := troubles[title]
			equal(t, "the section has a trouble", known, true)
			said := provoke(machine(t, "gpu Card total=24G").AsNewUser())
			for _, quote := range quotes {
				if !patternFor(quote).MatchString(said) {
					t.Errorf("%q is not in:\n%s", quote, said)
				}
			}
		})
	}
}

var (
	outputLine = regexp.MustCompile(`(?m)^    (gpurun:|GPU \d:).*`)
	codeSpan   = regexp.MustCompile("`([^`]+)`")
)

// quotedMessages finds lines of output, and the quotes in a table's column of messages.
func quotedMessages(body string) []string {
	quotes := outputLine.FindAllString(body, -1)
	column := -1
	for line := range strings.Lines(body) {
		cells := strings.Split(line, "|")
		if column < 0 || len(cells) == 1 {
			column = slices.Index(cells, " gpurun says ")
			continue
		}
		for _, span := range codeSpan.FindAllStringSubmatch(cells[column], -1) {
			quotes = append(quotes, span[1])
		}
	}
	return quotes
}

// patternFor lets figures, and what is in brackets or left out, differ.
func patternFor(quote string) *regexp.Regexp {
	varies := regexp.MustCompile(` ?\.\.\. ?|\(.*\)|\b\d[\d.hms]*( [MG]iB)?`)
	fixed := varies.Split(strings.TrimSpace(quote), -1)
	for i := range fixed {
		fixed[i] = regexp.QuoteMeta(fixed[i])
	}
	return regexp.MustCompile(strings.Join(fixed, ".*"))
}

// troubles return all that gpurun says, by the title of the section.
var troubles = map[string]func(m *rig.Machine) string{
	"Out of memory at the start": func(m *rig.Machine) string {
		m.Set("shared-server")
		m.Start("simjob alloc-on 0 1827 alloc-on 2 5457 alloc-on 3 1825 ready old hold")
		m.PID("old")
		return m.Shell("gpurun -m 6G true; gpurun clean $(cat old)").Exits(0).Stderr
	},
	"My job is on a card that I did not ask for": func(m *rig.Machine) string {
		m.Set("idle-4")
		return untilItSays(m, "note:", "gpurun -d 2 simjob alloc-on 0 549 hold")
	},
	"Out of memory later on": func(m *rig.Machine) string {
		growth := untilItSays(m, "note:", "gpurun --warm-up 0.5 simjob busy 90 alloc 4G grow 8M 20ms 2000")
		m.Start("simjob alloc 19G ready other hold")
		m.PID("other")
		job := m.Start("gpurun -m 1G simjob alloc 4G await go alloc 4G").Says("holds 4 GiB")
		// That sample may have read the card before the job took its memory, and the processes after.
		m.AwaitSample()
		m.Write("go", "")
		return growth + job.Wait().Exits(1).Stderr
	},
	"The GPU is idle": func(m *rig.Machine) string {
		return untilItSays(m, "note:", "gpurun --warm-up 0.1 simjob alloc 4G hold")
	},
	"Memory in use and no process": func(m *rig.Machine) string {
		m.Run("simjob alloc 8G daemon [ ready loader hold ] await loader").Exits(0)
		return m.Shell("gpurun status >&2; gpurun clean $(cat loader)").Exits(0).Stderr
	},
	"My job does not start": func(m *rig.Machine) string {
		m.Set("gpu Card total=24G used=20G count=2")
		said := m.Shell(`gpurun -x true; CUDA_VISIBLE_DEVICES=1 gpurun -m 6G true; gpurun --wait-timeout 0.1 true
			gpurun -m 30G true; gpurun train.py`).Stderr
		said += untilItSays(m, "in line", "gpurun -w true")
		for _, fault := range []string{"not-loaded", "mismatch", "no-permission", "blocked"} {
			m.Set("init " + fault)
			said += m.Run("gpurun true").Exits(125).Stderr
		}
		m.Set("init hang")
		said += m.Run("gpurun --driver-timeout 0.3 true").Exits(125).Stderr
		m.UseLibrary("none")
		return said + m.Run("gpurun true").Exits(125).Stderr
	},
	"The verdict is unverified": func(m *rig.Machine) (said string) {
		for i, c := range []struct{ before, after string }{
			{"", "used=2G"}, {"", "fault=hang"}, {"used=8G", "used=4G"}, {"memory=numa used=1G", "memory=numa used=4G"},
		} {
			m.Set("gpu Card total=24G " + c.before)
			changed := fmt.Sprint("changed", i)
			job := m.Start("gpurun --verify-timeout 0.1 simjob await " + changed).Says("using")
			m.Set("gpu Card total=24G " + c.after)
			m.Write(changed, "")
			said += job.Wait().Exits(0).Stderr
		}
		m.Set("gb10")
		return said + m.Run("gpurun -m 1M true").Exits(0).Stderr
	},
	"The verdict is held, and status 123": func(m *rig.Machine) string {
		m.Set("gpu Card total=24G\nrelease-delay 60s")
		job := m.Start("gpurun -m 1G --verify-timeout 0.1 simjob alloc 3G await go").Says("holds 3 GiB")
		m.Write("go", "")
		return job.Wait().Exits(123).Stderr
	},
	"My workers were killed": func(m *rig.Machine) string {
		left := m.With(longGrace).Run("gpurun simjob daemon [ alloc 1G ready worker hold ] await worker").Exits(0).Stderr
		return left + untilItSays(m, "holds 2 GiB", "gpurun -m 1G --grace 1 simjob ignore TERM alloc 2G hold")
	},
}

// untilItSays runs a launch up to a message, ends it, and returns all that it said.
func untilItSays(m *rig.Machine, pattern, line string) string {
	job := m.Start(line).Says(pattern)
	job.Signal(syscall.SIGTERM)
	return job.Wait().Stderr
}

// glibc would reserve 64 MiB for each thread, on top of the Go runtime's own.
func TestUnderALimitOnAddressSpace(t *testing.T) {
	m := machine(t, "idle-4").Plain()
	m.Shell(`ulimit -Ss 8192; ulimit -v 1500000; exec gpurun sh -c 'ulimit -v; simjob alloc 1G daemon [ setsid hold ]'`).
		Exits(0).Prints("^1500000$").Says("leftover").Says("memory freed")
}
