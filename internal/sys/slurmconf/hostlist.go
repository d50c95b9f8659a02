package slurmconf

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

const (
	// maxNames bounds what one list expands to.
	maxNames = 100_000
	// maxDigits bounds the padding of a number.
	maxDigits = 16
)

// Expand turns "a,n[1-2,05]x" into a, n1x, n2x and n05x.
func Expand(list string) ([]string, error) {
	var names []string
	stems := []string{""} // the beginnings of the names of the current item
	for {
		at := strings.IndexAny(list, ",[")
		if at < 0 {
			names = append(names, combine(stems, []string{list})...)
			return slices.DeleteFunc(names, func(name string) bool { return name == "" }), nil
		}
		stems = combine(stems, []string{list[:at]})
		if list[at] == ',' {
			names = append(names, stems...)
			stems, list = []string{""}, list[at+1:]
			continue
		}
		ranges, rest, closed := strings.Cut(list[at+1:], "]")
		numbers, ok := expandRanges(ranges)
		tooMany := len(names)+len(stems)*len(numbers) > maxNames
		if !closed || !ok || tooMany {
			return nil, fmt.Errorf("cannot read the range [%s", ranges)
		}
		stems, list = combine(stems, numbers), rest
	}
}

func combine(stems, endings []string) []string {
	var longer []string
	for _, stem := range stems {
		for _, ending := range endings {
			longer = append(longer, stem+ending)
		}
	}
	return longer
}

// expandRanges turns "1-2,05" into 1, 2 and 05.
func expandRanges(ranges string) (numbers []string, ok bool) {
	for part := range strings.SplitSeq(ranges, ",") {
		from, to, isRange := strings.Cut(part, "-")
		if !isRange {
			to = from
		}
		first, firstErr := strconv.ParseUint(from, 10, 31)
		last, lastErr := strconv.ParseUint(to, 10, 31)
		if firstErr != nil || lastErr != nil || last < first {
			return nil, false
		}
		if len(from) > maxDigits || len(numbers)+int(last-first) > maxNames {
			return nil, false
		}
		for n := first; n <= last; n++ {
			numbers = append(numbers, fmt.Sprintf("%0*d", len(from), n))
		}
	}
	return numbers, true
}
