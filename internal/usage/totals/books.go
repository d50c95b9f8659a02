package totals

import (
	"context"
	"fmt"
	"maps"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/gpurun/gpurun/internal/driver"
	"github.com/gpurun/gpurun/internal/ledger"
	"github.com/gpurun/gpurun/internal/policy"
	"github.com/gpurun/gpurun/internal/sys/slowfs"
	"github.com/gpurun/gpurun/internal/sys/users"
	"github.com/gpurun/gpurun/internal/ui"
	"github.com/gpurun/gpurun/internal/ui/text"
	"github.com/gpurun/gpurun/internal/usage"
	"github.com/gpurun/gpurun/placement"
)

const (
	// namesPatience is the wait for the driver, which only names the GPUs.
	namesPatience = 5 * time.Second
	// readPatience is the wait for all the records.
	readPatience = 2 * time.Minute
)

// Books are the sources of the accounts.
type Books struct {
	log *ui.Log
	Dir usage.Dir
	// state is as of now, which is before any record is read.
	state   ledger.State
	Now     time.Time
	Machine func() Machine
}

// OpenBooks warns of what it cannot read.
func OpenBooks(log *ui.Log) Books {
	ctx := context.Background()
	// A misspelt usage_dir would otherwise show as a lab at rest.
	for _, warning := range policy.Load(ctx).Warnings {
		log.Warn("policy", warning)
	}
	state, err := (&ledger.Ledger{Path: ledger.DefaultPath()}).Read()
	if err != nil {
		log.Warn("state", fmt.Sprintf("%v; running jobs count only as far as they are recorded", err))
	}
	return Books{log: log, Dir: usage.Locate(ctx), state: state, Now: time.Now(), Machine: sync.OnceValue(readMachine)}
}

// readMachine gives no GPUs if the driver does not. The records have names too.
func readMachine() Machine {
	client := driver.Client{Timeout: namesPatience}
	defer client.Close()
	reading, _ := client.Read(context.Background(), driver.Query{})
	host, _ := os.Hostname()
	return Machine{Host: host, GPUs: reading.GPUs}
}

// Read visits each run that overlaps a period, the live ones included.
func (b Books) Read(period usage.Period, visit func(usage.Run)) error {
	var live []usage.Run
	if len(b.state.Jobs) > 0 {
		live = usage.Live(b.state, placement.Snapshot{GPUs: b.Machine().GPUs}, b.Now)
	}
	problems, err := slowfs.Within(context.Background(), readPatience, func() (map[int]usage.Problems, error) {
		return b.Dir.Read(period, live, visit)
	})
	if err != nil {
		return fmt.Errorf("cannot read the accounts in %s: %w", b.Dir.Path, err)
	}
	for _, uid := range slices.Sorted(maps.Keys(problems)) {
		b.log.Warn("accounts", fmt.Sprintf("left out, of user %s in %s: %s", text.Safe(users.Name(uid)), b.Dir.Path, problems[uid]))
	}
	return nil
}
