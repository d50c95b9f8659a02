package jobs

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/gpurun/gpurun/internal/history"
	"github.com/gpurun/gpurun/internal/job"
	"github.com/gpurun/gpurun/internal/lists"
	"github.com/gpurun/gpurun/internal/monitor"
	"github.com/gpurun/gpurun/internal/ui/text"
)

const plotWidth, plotHeight = 60, 4

// Detail shows one job in full.
func Detail(j history.Run) string {
	var b strings.Builder
	row := func(label, value string) {
		if value != "" {
			fmt.Fprintf(&b, "%-10s %s\n", label, text.Safe(value))
		}
	}
	after := lists.Map(j.After, func(d job.Dependency) string { return d.ID })
	row("job", j.Title())
	row("command", strings.Join(j.Command, " "))
	row("directory", j.Dir)
	row("host", j.Host)
	row("slurm", strings.TrimSpace(slurmID(j)+" "+slurmReason(j)))
	row("repeats", j.RequeueOf)
	row("after", strings.Join(after, " "))
	row("queued", j.QueuedAt().Local().Format(time.DateTime))
	row("waited", waited(j))
	for _, g := range j.GPUs {
		row("GPU "+text.Safe(g.Label), describeGPU(g))
	}
	row("result", result(j))
	row("borrowed", borrowed(j))
	row("error", text.OrEmpty(j.Error))
	row("memory", text.OrEmpty(j.Memory))
	for _, n := range j.Notes {
		row("note", n.Text)
	}
	row("log", text.OrEmpty(j.Log))
	return b.String() + plots(j)
}

func describeGPU(g history.GPU) string {
	about := g.Name
	if g.Reserved > 0 {
		about += ", " + text.Bytes(g.Reserved) + " reserved"
	}
	if g.Peak != nil {
		about += ", peak " + text.Bytes(*g.Peak)
	}
	return about
}

func borrowed(j history.Run) string {
	if !j.Preemptible {
		return ""
	}
	restarts := text.Count(j.Restarts, "restart", "restarts")
	if j.Live() {
		return restarts + " so far"
	}
	return text.Duration(time.Duration(j.Borrowed*float64(time.Second))) + ", with " + restarts
}

func result(j history.Run) string {
	switch {
	case j.State() == job.Running:
		return "running for " + text.Duration(time.Since(j.Started))
	case j.Live():
		return string(j.State())
	}
	line := fmt.Sprint("exit ", j.ExitCode)
	if j.Signal != nil {
		line += " (" + *j.Signal + ")"
	}
	if j.Lasted() > 0 {
		line += " after " + text.Duration(j.Lasted())
	}
	switch {
	case j.Cancelled:
		line += ", cancelled"
	case j.EndedBy == nil:
	case *j.EndedBy == history.Itself && j.Why() != "":
		line += ", " + string(j.Why())
	case *j.EndedBy == history.Lost:
		line += ", lost"
	default:
		line += ", ended by " + string(*j.EndedBy)
	}
	return line
}

// plots draws the job's memory and its cards' utilisation over its life.
func plots(j history.Run) string {
	memory := resample(j, func(p monitor.Point) *int64 { return p.Bytes })
	busy := resample(j, func(p monitor.Point) *int64 { return p.Utilization })
	most, _ := history.Peak(j.GPUs)
	drawn := plot("memory", memory, most, text.Bytes(most)) + plot("GPU busy", busy, 100, "100%")
	if drawn == "" {
		return ""
	}
	return drawn + fmt.Sprintf("%10s 0%*s\n", "", plotWidth, text.Duration(j.Lasted()))
}

// resample gives each column the largest figure in its stretch of time, or else the
// last before it. Where nothing is known it is -1.
func resample(j history.Run, figure func(monitor.Point) *int64) []int64 {
	values := make([]int64, plotWidth)
	points, latest := j.Samples, int64(-1)
	for i := range values {
		until := j.Lasted().Seconds() * float64(i+1) / plotWidth
		largest := int64(-1)
		for ; len(points) > 0 && points[0].Seconds <= until; points = points[1:] {
			latest = -1
			if value := figure(points[0]); value != nil {
				latest = *value
			}
			largest = max(largest, latest)
		}
		values[i] = max(largest, latest)
	}
	return values
}

// plot draws columns up to top. A zero is a line on the floor, and an unknown is blank.
func plot(title string, values []int64, top int64, topLabel string) string {
	if top <= 0 || slices.Max(values) < 0 {
		return ""
	}
	drawn := "\n" + title + "\n"
	for level := int64(plotHeight - 1); level >= 0; level-- {
		var row []byte
		for _, value := range values {
			switch {
			case value > top*level/plotHeight:
				row = append(row, '#')
			case value == 0 && level == 0:
				row = append(row, '_')
			default:
				row = append(row, ' ')
			}
		}
		drawn += strings.TrimRight(fmt.Sprintf("%10s |%s", topLabel, row), " ") + "\n"
		topLabel = ""
	}
	return drawn
}
