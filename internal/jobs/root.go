package jobs

import (
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/gpurun/gpurun/internal/job"
	"github.com/gpurun/gpurun/internal/ledger"
	"github.com/gpurun/gpurun/internal/sys/users"
)

// toCancel is find, and for root also finds another user's job. That takes its whole ID, so
// that no name, pattern or slip of the finger ends somebody else's work.
func (f finder) toCancel(word string) ([]ledger.Entry, job.List, error) {
	own, unfed, err := f.find(word)
	if err == nil || os.Geteuid() != 0 {
		return own, unfed, err
	}
	others := slices.DeleteFunc(f.state.Live(), func(e ledger.Entry) bool {
		isMeant := e.ID == word || job.FeedOf(e.ID) == word
		return word == "" || !isMeant
	})
	if len(others) > 0 {
		return others, nil, nil
	}
	for _, e := range f.state.Live() {
		if e.User != 0 && word != "" && strings.HasPrefix(e.ID, word) {
			return nil, nil, fmt.Errorf("job %s is %s's; to cancel it, give its whole ID", e.ID, users.Name(e.User))
		}
	}
	return nil, nil, err
}

// signAsRoot says who asks, for those of the jobs that are other users'.
func signAsRoot(book *ledger.Ledger, entries []ledger.Entry) (withdraw func()) {
	who := "root"
	if user := os.Getenv("SUDO_USER"); user != "" && user != who {
		who = user + " as root"
	}
	var withdrawals []func()
	for _, e := range entries {
		if e.User != os.Geteuid() {
			withdrawals = append(withdrawals, book.SignCancel(e.ID, who))
		}
	}
	return func() {
		for _, withdraw := range withdrawals {
			withdraw()
		}
	}
}

// WhoCancels tells a launcher that is being cancelled who asks: "root", "ana as root", or ""
// for the job's own user.
func WhoCancels(id string) string {
	book := ledger.Ledger{Path: ledger.DefaultPath()}
	return book.Canceller(id)
}
