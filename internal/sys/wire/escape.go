package wire

import (
	"strings"
	"unicode/utf8"
)

// Escape makes any bytes safe in a message. JSON would replace those that are not
// UTF-8, so each byte becomes the character with its number.
func Escape(s string) string {
	if isASCII(s) {
		return s
	}
	var escaped strings.Builder
	for _, b := range []byte(s) {
		escaped.WriteRune(rune(b))
	}
	return escaped.String()
}

// Unescape undoes Escape.
func Unescape(s string) string {
	if isASCII(s) {
		return s
	}
	var plain strings.Builder
	for _, r := range s {
		plain.WriteByte(byte(r))
	}
	return plain.String()
}

func isASCII(s string) bool {
	return !strings.ContainsFunc(s, func(r rune) bool { return r >= utf8.RuneSelf })
}
