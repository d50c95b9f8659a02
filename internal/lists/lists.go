// Package lists has the few functions on slices that package slices lacks. None changes
// its argument.
package lists

import "slices"

// Filter returns the items to keep, or nil if there are none.
func Filter[S ~[]T, T any](list S, keep func(T) bool) (kept S) {
	for i, item := range list {
		if keep(item) {
			kept = slices.Grow(kept, len(list)-i) // so that it allocates once
			kept = append(kept, item)
		}
	}
	return kept
}

// Map converts each item. The result is never nil.
func Map[T, U any](list []T, convert func(T) U) []U {
	converted := make([]U, len(list))
	for i, item := range list {
		converted[i] = convert(item)
	}
	return converted
}

// Find returns the first item that matches.
func Find[T any](list []T, match func(T) bool) (item T, found bool) {
	i := slices.IndexFunc(list, match)
	if i < 0 {
		return item, false
	}
	return list[i], true
}
