package proc

import "time"

// An Instant is a time since the boot, for telling another process of a deadline. A
// duration would grow by its time on the way, and the wall clock may be set.
type Instant time.Duration

// InstantOf returns the instant of a time.
func InstantOf(t time.Time) Instant { return Instant(time.Until(t) + Uptime()) }

// Time undoes InstantOf.
func (i Instant) Time() time.Time { return time.Now().Add(time.Duration(i) - Uptime()) }
