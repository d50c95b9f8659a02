package supervisor

import (
	"strings"
	"testing"
	"time"
	"unicode"

	"golang.org/x/sys/unix"
)

// counted plays a script and returns how many presses count. 'p' presses Ctrl-C
// and 'l' lets one look happen; for a capital the terminal is raw. It ends cooked.
func counted(t *testing.T, script string) int {
	t.Helper()
	fd, err := unix.Open("/dev/ptmx", unix.O_RDWR|unix.O_NOCTTY|unix.O_CLOEXEC, 0)
	if err != nil {
		t.Skipf("no pseudo-terminal: %v", err)
	}
	j := &Job{tty: &terminal{fd: fd}}
	defer j.tty.close()
	modes, err := unix.IoctlGetTermios(fd, unix.TCGETS)
	if err != nil {
		t.Fatal(err)
	}
	for _, step := range script + strings.Repeat("l", promptLooks) {
		if modes.Lflag |= unix.ICANON; unicode.IsUpper(step) {
			modes.Lflag &^= unix.ICANON
		}
		if err := unix.IoctlSetTermios(fd, unix.TCSETS, modes); err != nil {
			t.Fatal(err)
		}
		if unicode.ToLower(step) == 'p' {
			j.interrupted(true)
			continue
		}
		time.Sleep(time.Until(j.nextCount()))
		j.countInterrupts()
	}
	return len(j.counted)
}

// While the key is held, a REPL leaves raw mode at every repeat.
func TestOneSightOfAPromptExcusesCtrlC(t *testing.T) {
	for script, want := range map[string]int{
		"pp": 2, "plllp": 2, "ppL": 0, "ppllllL": 0, "plllP": 0, "plLp": 1, "plllllplllllL": 1,
	} {
		if got := counted(t, script); got != want {
			t.Errorf("%s: %d presses counted, want %d", script, got, want)
		}
	}
}
