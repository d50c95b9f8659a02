package users

import (
	"errors"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

// A server answers each question after the next of its delays, and then at once.
type server struct {
	delays []time.Duration
	asked  atomic.Int32
}

func (s *server) question() (string, error) {
	if n := int(s.asked.Add(1)); n <= len(s.delays) {
		time.Sleep(s.delays[n-1])
	}
	return "ana", nil
}

func withServer(t *testing.T, delays []time.Duration, test func(*testing.T, memory[string], *server)) {
	synctest.Test(t, func(t *testing.T) {
		test(t, newMemory[string](&service{}), &server{delays: delays})
		time.Sleep(time.Hour) // for the tries that were left behind
	})
}

func TestOneSlowLookupIsTriedAgainAtOnce(t *testing.T) {
	withServer(t, []time.Duration{time.Hour}, func(t *testing.T, m memory[string], s *server) {
		if got, err := m.ask("1", s.question); got != "ana" || err != nil {
			t.Errorf("got %q, %v", got, err)
		}
	})
}

func TestASilentServiceIsLeftAloneAndThenAskedAgain(t *testing.T) {
	withServer(t, []time.Duration{time.Hour, time.Hour}, func(t *testing.T, m memory[string], s *server) {
		began := time.Now()
		for _, key := range []string{"1", "2", "3"} {
			if _, err := m.ask(key, s.question); !errors.Is(err, errSilent) {
				t.Errorf("%s gave %v", key, err)
			}
		}
		if waited := time.Since(began); waited != tries*patience {
			t.Errorf("three questions took %v", waited)
		}
		time.Sleep(pause)
		if got, err := m.ask("1", s.question); got != "ana" || err != nil {
			t.Errorf("after the pause: %q, %v", got, err)
		}
	})
}

func TestALateOrOldAnswerServes(t *testing.T) {
	withServer(t, slices.Repeat([]time.Duration{3 * time.Second}, 10), func(t *testing.T, m memory[string], s *server) {
		if _, err := m.ask("1", s.question); err == nil {
			t.Error("it waited for a slow answer")
		}
		for _, later := range []time.Duration{pause, time.Hour} {
			time.Sleep(later)
			if got, err := m.ask("1", s.question); got != "ana" || err != nil {
				t.Errorf("%v later: %q, %v", later, got, err)
			}
		}
	})
}

func TestHungLookupsKeepFewThreads(t *testing.T) {
	withServer(t, slices.Repeat([]time.Duration{time.Hour}, 100), func(t *testing.T, m memory[string], s *server) {
		for range 20 {
			_, _ = m.ask("1", s.question)
			time.Sleep(pause)
		}
		if got := s.asked.Load(); got != maxPending {
			t.Errorf("%d lookups hang", got)
		}
	})
}

func TestTheSystemsOwnNames(t *testing.T) {
	if got := []string{Name(0), Name(1_999_999_999)}; !slices.Equal(got, []string{"root", "1999999999"}) {
		t.Errorf("the names are %q", got)
	}
	if got := Unknown([]string{"root", "54321", "no-such-user", ""}); !slices.Equal(got, []string{"no-such-user", ""}) {
		t.Errorf("unknown are %q", got)
	}
}
