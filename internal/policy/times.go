package policy

import (
	"errors"
	"os"
	"sync"
	"time"
)

// serverZone is the machine's time zone. time.Local is the caller's, who could lift
// a rule early by setting TZ.
var serverZone = sync.OnceValue(func() *time.Location {
	data, _ := os.ReadFile("/etc/localtime")
	zone, err := time.LoadLocationFromTZData("server", data)
	if err != nil {
		return time.UTC // as for the C library
	}
	return zone
})

// A boundary is when a rule begins or lapses. Its zero value is no boundary.
type boundary struct {
	at      time.Time
	written string
}

// A moment is a TOML date or time. Decoding into a time.Time goes through text,
// which loses the zone's name, and with it whether a time or an offset was written.
type moment struct{ time.Time }

// UnmarshalTOML also takes a date in quotes, as left out it would mean for ever.
func (m *moment) UnmarshalTOML(decoded any) (err error) {
	switch d := decoded.(type) {
	case time.Time:
		m.Time = d
	case string:
		m.Time, err = time.ParseInLocation(time.DateOnly, d, time.FixedZone(dateOnlyZone, 0))
	default:
		err = errors.ErrUnsupported
	}
	return err
}

// The library tells what was written by the names of these zones. Their offset is
// the caller's of today, and so of no use.
const (
	dateOnlyZone  = "date-local"
	timeOnlyZone  = "time-local"
	localTimeZone = "datetime-local"
)

// beginning takes a date to the start of that day.
func (v value) beginning() (boundary, error) { return v.boundary(0) }

// deadline takes a date to the end of that day.
func (v value) deadline() (boundary, error) { return v.boundary(1) }

// boundary takes a date to the midnight that is daysLater.
func (v value) boundary(daysLater int) (boundary, error) {
	t, err := decode[moment](v)
	kind := t.Location().String()
	if err != nil || kind == timeOnlyZone {
		return boundary{}, errors.New("write a date such as 2027-01-30, or 2027-01-30T18:00:00, without quotes")
	}
	year, month, day := t.Date()
	at := t.In(serverZone())
	switch kind {
	case dateOnlyZone:
		at = time.Date(year, month, day+daysLater, 0, 0, 0, 0, serverZone())
		return boundary{at, t.Format(time.DateOnly) + zoneIfForeign(at)}, nil
	case localTimeZone:
		at = time.Date(year, month, day, t.Hour(), t.Minute(), t.Second(), t.Nanosecond(), serverZone())
	}
	return boundary{at, at.Format("2006-01-02 15:04") + zoneIfForeign(at)}, nil
}

// zoneIfForeign returns " CET" for a reader whose own clock shows another time.
func zoneIfForeign(at time.Time) string {
	name, offset := at.Zone()
	if _, callers := at.Local().Zone(); callers == offset {
		return ""
	}
	return " " + name
}
