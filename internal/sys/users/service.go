package users

import (
	"errors"
	"sync"
	"time"
)

const (
	// patience is the wait for one try at a question.
	patience = time.Second
	tries    = 2
	// pause is how long a service that has timed out is left alone, so that a table
	// of twenty users waits for it once.
	pause = 5 * time.Second
	// maxPending bounds the tries that hang, since each keeps a thread.
	maxPending = 4
	// freshFor is how long an answer serves before the question is asked again.
	freshFor = 30 * time.Second
)

var errSilent = errors.New("the directory service does not answer")

// A service is the system's directory of users, which may be a slow server.
type service struct {
	mu          sync.Mutex
	pending     int
	pausedUntil time.Time
}

var system service

// A memory keeps the answers to one kind of question, even those that come too late
// for whoever asked.
type memory[T any] struct {
	service *service
	answers map[string]answer[T] // guarded by service.mu
}

type answer[T any] struct {
	value T
	at    time.Time
}

func newMemory[T any](s *service) memory[T] { return memory[T]{s, map[string]answer[T]{}} }

// ask returns the answer to a question. If the service fails, an old one will do.
func (m memory[T]) ask(key string, question func() (T, error)) (T, error) {
	if known, found := m.recall(key); found && time.Since(known.at) < freshFor {
		return known.value, nil
	}
	err := m.service.run(func() error {
		value, err := question()
		if err == nil {
			m.remember(key, value)
		}
		return err
	})
	known, found := m.recall(key)
	if found {
		return known.value, nil
	}
	return known.value, err
}

func (m memory[T]) recall(key string) (known answer[T], found bool) {
	m.service.mu.Lock()
	defer m.service.mu.Unlock()
	known, found = m.answers[key]
	return known, found
}

func (m memory[T]) remember(key string, value T) {
	m.service.mu.Lock()
	defer m.service.mu.Unlock()
	m.answers[key] = answer[T]{value, time.Now()}
}

// run calls lookUp, and again beside the first call if that is slow. The C library
// cannot be interrupted, so a call that does not return is left behind.
func (s *service) run(lookUp func() error) error {
	done := make(chan error, tries)
	for try := range tries {
		admitted := s.admit()
		if admitted {
			go func() {
				err := lookUp()
				s.dismiss()
				done <- err
			}()
		} else if try == 0 {
			return errSilent
		}
		select {
		case err := <-done:
			return err
		case <-time.After(patience):
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.pausedUntil = time.Now().Add(pause)
	return errSilent
}

func (s *service) admit() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.pending == maxPending || time.Now().Before(s.pausedUntil) {
		return false
	}
	s.pending++
	return true
}

func (s *service) dismiss() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.pending--
}
