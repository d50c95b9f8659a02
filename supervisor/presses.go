package supervisor

import (
	"slices"
	"time"
)

const (
	interruptWindow = 3 * time.Second
	// Readline leaves raw mode for an instant at each Ctrl-C, and a held key
	// repeats. So a press counts only after this many looks, none of them raw.
	promptLooks  = 10
	lookInterval = 10 * time.Millisecond
)

// presses is the state of "Ctrl-C three times kills".
type presses struct {
	pressed  []press // not yet counted
	nextLook time.Time
	counted  []time.Time
}

// A press of Ctrl-C, and how often the terminal has been looked at since.
type press struct {
	at    time.Time
	looks int
}

// interrupted reports whether the SIGINT was used up by the clean-up.
func (j *Job) interrupted(byKey bool) bool {
	if j.cleaningUp() || j.cause == Killed {
		j.order(actHurry, 0)
		return true
	}
	switch {
	case !byKey || j.command.NoForceQuit:
	case j.tty.raw():
		j.pressed = nil
	default:
		if len(j.pressed) == 0 {
			j.nextLook = time.Now().Add(lookInterval)
		}
		j.pressed = append(j.pressed, press{at: time.Now()})
	}
	return false
}

func (j *Job) nextCount() time.Time {
	if len(j.pressed) == 0 {
		return time.Time{}
	}
	return j.nextLook
}

func (j *Job) countInterrupts() {
	if len(j.pressed) == 0 || time.Now().Before(j.nextLook) {
		return
	}
	if j.tty.raw() || j.cleaningUp() {
		j.pressed = nil
		return
	}
	j.nextLook = time.Now().Add(lookInterval)
	for i := range j.pressed {
		j.pressed[i].looks++
	}
	for len(j.pressed) > 0 && j.pressed[0].looks >= promptLooks {
		at := j.pressed[0].at
		j.pressed = j.pressed[1:]
		j.counted = append(slices.DeleteFunc(j.counted, func(t time.Time) bool { return at.Sub(t) > interruptWindow }), at)
		switch len(j.counted) {
		case 2:
			j.notify(Event{Kind: Interrupted})
		case 3:
			j.order(actKill, 0)
		}
	}
}
