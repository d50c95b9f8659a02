package machine

import (
	"testing"
	"time"

	"github.com/gpurun/gpurun/internal/driver"
	"github.com/gpurun/gpurun/internal/ledger"
	"github.com/gpurun/gpurun/internal/queue"
)

func TestVerifyingOneLeaseSaysNothingOfAnother(t *testing.T) {
	m := Open(Config{StateDir: t.TempDir(), DriverTimeout: time.Nanosecond})
	defer m.Close()
	leases := map[string]*Lease{}
	for _, id := range []string{"verified", "other"} {
		state, _ := m.ledger.Read()
		record := ledger.Record{Version: ledger.Version, ID: id, Shares: []ledger.Share{{UUID: "GPU-a"}}}
		claim, err := m.ledger.Claim(record, state, nil)
		if err != nil {
			t.Fatal(err)
		}
		leases[id] = m.lease(Grant{ID: id}, queue.Result{Claim: claim})
	}
	m.Verify(t.Context(), leases["verified"].Check(), time.Millisecond)
	leases["other"].Release()
	leases["verified"].Release()
	if state, _ := m.ledger.Read(); len(state.Ended) != 1 || state.Ended[0].ID != "other" {
		t.Fatalf("the memory of these is still awaited: %+v", state.Ended)
	}
}

// The probe is a copy of this program.
func TestMain(m *testing.M) {
	if !driver.RunProbe() {
		m.Run()
	}
}
