package usage

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/gpurun/gpurun/placement"
)

// A record is one line:
//
//	@1 3fa9c1d2 lab1 1798284296000 1798287896000 1500 itself 0 0 - GPU-8f6e,2,6442450944,5368709120,87
//
// It is not JSON, since encoding/json cannot read a year of them in time.
const (
	// version is the format. It may gain fields, at the end of a line or of a card.
	version = "1"
	// recordMark begins a record, so that one which follows a torn write is found.
	recordMark = '@'
	// blank stands for what is unknown or empty.
	blank = "-"

	borrowedFlag = "b"
	nestedFlag   = "n"
)

// The limits of a record.
const (
	maxLine     = 64 << 10
	maxCards    = 256
	maxWord     = 96
	maxBytes    = 1 << 50
	maxRestarts = 1 << 30
	maxMillis   = 10 * 366 * 24 * 3600 * 1000 // of a run, or of a wait
	// Times are from 2020 to 2200.
	firstMilli = 1577836800_000
	lastMilli  = 7258118400_000
)

var (
	errDamaged = errors.New("damaged record")
	errNewer   = errors.New("record of a later version")
)

// line returns the run as it is stored.
func (r Run) line() []byte {
	flags := ""
	if r.Borrowed {
		flags += borrowedFlag
	}
	if r.Nested {
		flags += nestedFlag
	}
	cards := make([]string, len(r.Cards))
	for i, c := range r.Cards {
		cards[i] = fmt.Sprintf("%s,%s,%d,%s,%s", toWord(c.UUID), toWord(c.Label), c.Reserved, figure(c.Peak), figure(c.Utilization))
	}
	return fmt.Appendf(nil, "%c%s %s %s %d %d %d %s %s %d %s %s\n",
		recordMark, version, toWord(r.ID), toWord(r.Host), r.Start.UnixMilli(), r.End.UnixMilli(), r.Waited.Milliseconds(),
		toWord(r.EndedBy), figure(r.ExitCode), r.Restarts, toWord(flags), strings.Join(cards, ";"))
}

func figure[T int | int64](n T) string {
	if n == placement.Unknown {
		return blank
	}
	return strconv.FormatInt(int64(n), 10)
}

// wordBytes are all that a word may hold. None separates fields, and a terminal
// acts on none.
const wordBytes = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_.:/"

var isWordByte = func() (is [256]bool) {
	for _, b := range []byte(wordBytes) {
		is[b] = true
	}
	return is
}()

// toWord makes any text a word.
func toWord(s string) string {
	if s == "" {
		return blank
	}
	word := []byte(s[:min(len(s), maxWord)])
	for i, b := range word {
		if !isWordByte[b] {
			word[i] = '_'
		}
	}
	return string(word)
}

// parseRun reads a record, less its mark and its newline. It appends to cards.
func parseRun(record string, cards []Card) (Run, error) {
	f := fields{rest: record, separator: ' '}
	if stated := f.word(); stated != version {
		return Run{}, versionError(stated)
	}
	var r Run
	r.ID = f.word()
	r.Host = f.word()
	start := f.number(firstMilli, lastMilli)
	r.Start = time.UnixMilli(start)
	r.End = time.UnixMilli(f.number(start, start+maxMillis))
	r.Waited = time.Duration(f.number(0, maxMillis)) * time.Millisecond
	r.EndedBy = f.word()
	r.ExitCode = int(f.figure(255))
	r.Restarts = int(f.number(0, maxRestarts))
	flags := f.word()
	r.Borrowed = strings.Contains(flags, borrowedFlag)
	r.Nested = strings.Contains(flags, nestedFlag)
	for written := range strings.SplitSeq(f.next(), ";") {
		card, ok := parseCard(written)
		if !ok || len(cards) == maxCards {
			return Run{}, errDamaged
		}
		cards = append(cards, card)
	}
	if f.bad {
		return Run{}, errDamaged
	}
	r.Cards = cards
	return r, nil
}

func versionError(stated string) error {
	if n, err := strconv.Atoi(stated); err == nil && n > 1 {
		return errNewer
	}
	return errDamaged
}

func parseCard(written string) (c Card, ok bool) {
	f := fields{rest: written, separator: ','}
	c.UUID = f.word()
	c.Label = f.word()
	c.Reserved = f.number(0, maxBytes)
	c.Peak = f.figure(maxBytes)
	c.Utilization = int(f.figure(100))
	return c, !f.bad
}

// fields takes a text apart, and remembers whether any part was bad.
type fields struct {
	rest      string
	separator byte
	bad       bool
}

func (f *fields) next() string {
	field := f.rest
	f.rest = ""
	if at := strings.IndexByte(field, f.separator); at >= 0 {
		field, f.rest = field[:at], field[at+1:]
	}
	return field
}

func (f *fields) word() string {
	word := f.next()
	if word == "" || len(word) > maxWord {
		f.bad = true
	}
	for i := range len(word) {
		if !isWordByte[word[i]] {
			f.bad = true
		}
	}
	return word
}

func (f *fields) number(least, most int64) int64 { return f.parse(f.next(), least, most) }

// figure is a number that may be unknown.
func (f *fields) figure(most int64) int64 {
	written := f.next()
	if written == blank {
		return placement.Unknown
	}
	return f.parse(written, 0, most)
}

func (f *fields) parse(written string, least, most int64) int64 {
	n, err := strconv.ParseInt(written, 10, 64)
	if err != nil || n < least || n > most {
		f.bad = true
		return least
	}
	return n
}
