package text

import "strconv"

// OrNull returns nil for "", which JSON writes as null.
func OrNull[T ~string](s T) *T {
	if s == "" {
		return nil
	}
	return &s
}

// OrEmpty returns "" for nil.
func OrEmpty[T ~string](s *T) string {
	if s == nil {
		return ""
	}
	return string(*s)
}

// Number writes x with no exponent, or returns "" for nil.
func Number[T int | int64 | float64](x *T) string {
	if x == nil {
		return ""
	}
	return strconv.FormatFloat(float64(*x), 'f', -1, 64)
}
