package sweep

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/gpurun/gpurun/internal/job"
)

// parseEach reads lr=0.1,0.01 or seed=1..5.
func parseEach(written string) (job.Axis, error) {
	name, list, found := strings.Cut(written, "=")
	if !found {
		return job.Axis{}, errors.New("write NAME=VALUES, as in lr=0.1,0.01 or seed=1..5")
	}
	if err := checkName(name); err != nil {
		return job.Axis{}, err
	}
	axis := job.Axis{Names: []string{name}}
	for item := range strings.SplitSeq(list, ",") {
		values, err := expand(strings.TrimSpace(item))
		if err != nil {
			return job.Axis{}, err
		}
		for _, value := range values {
			axis.Rows = append(axis.Rows, []string{value})
		}
		if len(axis.Rows) > job.MaxRuns {
			return job.Axis{}, errTooManyRuns
		}
	}
	return axis, nil
}

func expand(item string) ([]string, error) {
	switch {
	case item == "":
		return nil, errors.New("a value is empty")
	case looksLikeRange(item):
		return expandRange(item)
	}
	return []string{item}, checkValue(item)
}

// looksLikeRange is true of 1..5 and 0.1..0.5, and not of ../data.
func looksLikeRange(item string) bool {
	return strings.Contains(item, "..") && strings.ContainsAny(item, "0123456789") && strings.Trim(item, "0123456789.eE+- ") == ""
}

// expandRange counts as a shell does: down too, and with the leading zeros of 01..10.
func expandRange(item string) (values []string, _ error) {
	from, to, _ := strings.Cut(item, "..")
	first, firstErr := strconv.ParseInt(from, 10, 62)
	last, lastErr := strconv.ParseInt(to, 10, 62)
	switch {
	case errors.Is(firstErr, strconv.ErrRange) || errors.Is(lastErr, strconv.ErrRange):
		return nil, fmt.Errorf("%s has too large a number; %w", quoted(item), errTooManyRuns)
	case firstErr != nil || lastErr != nil:
		return nil, fmt.Errorf("%s is no range of whole numbers, such as 1..5; list the values with commas", quoted(item))
	case max(first, last)-min(first, last) >= job.MaxRuns:
		return nil, errTooManyRuns
	}
	step := int64(1)
	if last < first {
		step = -1
	}
	width := 0
	if isPadded(from) || isPadded(to) {
		width = min(max(len(from), len(to)), maxName)
	}
	for n := first; n != last+step; n += step {
		values = append(values, fmt.Sprintf("%0*d", width, n))
	}
	return values, nil
}

func isPadded(number string) bool { return len(number) > 1 && number[0] == '0' }
