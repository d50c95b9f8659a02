package usage

import "time"

// A Period is the time from From up to To.
type Period struct{ From, To time.Time }

// overlaps includes a run that took less than the records' millisecond.
func (p Period) overlaps(r Run) bool {
	endsInTime := r.End.After(p.From) || !r.Start.Before(p.From)
	return endsInTime && r.Start.Before(p.To)
}

// Days cuts the period at each midnight of the place that From is in.
func (p Period) Days() []Period {
	var days []Period
	for from := p.From; from.Before(p.To); {
		year, month, day := from.Date()
		to := StartOfDay(year, month, day+1, from.Location())
		if to.After(p.To) {
			to = p.To
		}
		days = append(days, Period{from, to})
		from = to
	}
	return days
}

// StartOfDay returns a day's first moment. It takes dates as time.Date does.
func StartOfDay(year int, month time.Month, day int, place *time.Location) time.Time {
	wanted := time.Date(year, month, day, 0, 0, 0, 0, time.UTC).Day()
	midnight := time.Date(year, month, day, 0, 0, 0, 0, place)
	if midnight.Day() == wanted {
		return midnight
	}
	// The clocks skip this midnight, and time.Date has gone back to the evening before.
	_, skip := midnight.ZoneBounds()
	if skip.After(midnight) {
		return skip
	}
	return midnight.Add(24 * time.Hour)
}
