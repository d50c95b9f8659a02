package monitor

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gpurun/gpurun/internal/machine"
	"github.com/gpurun/gpurun/internal/ui"
	"github.com/gpurun/gpurun/placement"
	"github.com/gpurun/gpurun/supervisor/process"
)

// A timetable says what a job does in each second, and its last letter goes on: n has
// nothing on the GPU, r rests, l loads, w works, s is a stranger's work, and ? is unreadable.
// In z the sample does not return for half a minute, as when gpurun is suspended.
type timetable struct {
	seconds string
	began   time.Time
	self    process.ID
	held    int64
	events  []string
}

func (tt *timetable) Keeper() process.ID      { return tt.self }
func (tt *timetable) PID() int                { return tt.self.PID }
func (tt *timetable) Processes() []process.ID { return nil }
func (tt *timetable) Terminate()              {}

func (tt *timetable) Claims(placement.Snapshot) ([]placement.Claim, error) { return nil, nil }

func (tt *timetable) second() int { return int(time.Since(tt.began) / time.Second) }

func (tt *timetable) Sample(context.Context, []string) (placement.Snapshot, error) {
	doing := tt.seconds[min(tt.second(), len(tt.seconds)-1)]
	g := placement.GPU{UUID: "GPU-a", Listed: true, Work: &placement.Work{Seen: doing == 'w' || doing == 's', Continuous: true}}
	switch doing {
	case 'l':
		tt.held++
	case 'z':
		time.Sleep(30 * time.Second)
	case '?':
		g.Work, g.Fault = nil, "lost"
	}
	if doing != 'n' && doing != 's' {
		g.Processes = []placement.Process{{PID: tt.self.PID, Bytes: 1 + tt.held}}
	}
	return placement.Snapshot{GPUs: []placement.GPU{g}}, nil
}

// Write takes the log's lines.
func (tt *timetable) Write(line []byte) (int, error) {
	var said struct{ Event string }
	err := json.Unmarshal(line, &said)
	tt.events = append(tt.events, fmt.Sprint(strings.TrimPrefix(said.Event, "idle-"), "@", tt.second()))
	return len(line), err
}

func TestWhenAnIdleJobIsWarnedAndEnded(t *testing.T) {
	wanted := func() (string, bool) { return "somebody", true }
	asked := 0
	wantedOnce := func() (string, bool) { asked++; return "somebody", asked == 1 }
	own := IdleLimit{Timeout: 2 * time.Second}
	warm := IdleLimit{Timeout: 2 * time.Second, WarmUp: 20 * time.Second}
	house := IdleLimit{Timeout: 2 * time.Second, WarmUp: 20 * time.Second, WantedBy: wanted}
	for name, c := range map[string]struct {
		limit         IdleLimit
		seconds, want string
	}{
		"never at work":              {own, "n", "warning@1 timeout@3"},
		"after its work":             {own, "wwwr", "warning@4 timeout@6"},
		"loading is no rest":         {own, "l", ""},
		"work after the warning":     {own, "rrw", "warning@1 withdrawn@2"},
		"a lost card is no rest":     {own, "rr???r", "warning@1 withdrawn@2 warning@6 timeout@8"},
		"nor is a suspension":        {own, "rrzr", "warning@1 withdrawn@32 warning@33 timeout@35"},
		"slow to start":              {warm, "nnnnnnw", ""},
		"it never starts":            {warm, "n", "warning@21 timeout@23"},
		"loading keeps the warm-up":  {warm, "llr", "warning@21 timeout@23"},
		"and so does another's work": {warm, "ssn", "warning@21 timeout@23"},
		"its own work ends it":       {warm, "nnnnnnwr", "warning@8 timeout@10"},
		"a house rule grants less":   {house, "n", "warning@3 timeout@5"},
		"the waiter leaves":          {IdleLimit{Timeout: 2 * time.Second, WantedBy: wantedOnce}, "r", "warning@1 withdrawn@3"},
		"and nothing after work":     {house, "wr", "warning@2 timeout@4"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				self, _ := process.ReadStat(os.Getpid())
				job := &timetable{seconds: c.seconds, began: time.Now(), self: self.ID}
				choice := placement.Choice{GPUs: []placement.GPU{{UUID: "GPU-a"}}, Shares: []placement.Share{{}}}
				m := Start(Config{
					Job: job, Machine: job, Grant: machine.Grant{Choice: choice}, Log: &ui.Log{JSON: true, Out: job},
					Record: func(machine.Progress) {}, Measured: func([]Use) {}, OnIdle: func() {},
					WarmUp: time.Minute, IdleLimits: []IdleLimit{c.limit},
				})
				time.Sleep(time.Minute)
				ended := m.Stop().EndedIdle
				if got := strings.Join(job.events, " "); got != c.want || ended != strings.Contains(got, "timeout") {
					t.Errorf("got %q and ended=%v, want %q", got, ended, c.want)
				}
			})
		})
	}
}
