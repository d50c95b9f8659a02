package usage

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"
	"pgregory.net/rapid"

	"github.com/gpurun/gpurun/placement"
)

// stored is a record of version 1, which every later release must read.
const stored = "@1 3fa9c1d2 lab1 1798284296000 1798287896000 1500 itself 0 2 b GPU-8f6e,2,6442450944,5368709120,87;MIG-77,0:1,0,-,-\n"

var (
	start   = time.UnixMilli(1798284296000)
	forever = Period{time.UnixMilli(firstMilli), time.UnixMilli(lastMilli)}
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func run(id string, lasted time.Duration, endedBy string) Run {
	return Run{ID: id, Start: start, End: start.Add(lasted), EndedBy: endedBy, Cards: []Card{{UUID: "GPU-a", Label: "0"}}}
}

func put(t *testing.T, d Dir, name, content string) string {
	path := filepath.Join(d.Path, name)
	must(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

// expect reads the directory, and compares "ID DURATION ENDING" of each run, and the problems.
func expect(t *testing.T, d Dir, live []Run, problems Problems, want ...string) {
	t.Helper()
	var got []string
	found, err := d.Read(forever, live, func(r Run) { got = append(got, fmt.Sprint(r.ID, " ", r.End.Sub(r.Start), " ", r.EndedBy)) })
	must(t, err)
	slices.Sort(got)
	if !slices.Equal(got, want) || found[os.Geteuid()] != problems {
		t.Errorf("read %q and %+v, want %q and %+v", got, found, want, problems)
	}
}

func recorder(d Dir) *Recorder { return newRecorder(func() Dir { return d }) }

// flush waits for the last write. Flush alone gives up on a disk that is busy for a second.
func flush(t *testing.T, r *Recorder) {
	t.Helper()
	<-r.latest.done
	must(t, r.Flush(context.Background()))
}

func TestVersion1(t *testing.T) {
	want := Run{
		ID: "3fa9c1d2", Host: "lab1", Start: start, End: start.Add(time.Hour), Waited: 1500 * time.Millisecond,
		EndedBy: "itself", Restarts: 2, Borrowed: true,
		Cards: []Card{{"GPU-8f6e", "2", 6 << 30, 5 << 30, 87}, {"MIG-77", "0:1", 0, placement.Unknown, placement.Unknown}},
	}
	if got := string(want.line()); got != stored {
		t.Errorf("wrote %q", got)
	}
	record := strings.Trim(stored, "@\n")
	extended := strings.NewReplacer(",87;", ",87,watts;", " b ", " bz ").Replace(record) + " more"
	for _, text := range []string{record, extended} {
		if got, err := parseRun(text, nil); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%q gives %+v, %v", text, got, err)
		}
	}
}

func TestAnyNameStaysOneField(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		r := run("a", time.Second, "itself")
		r.Host, r.Cards[0].UUID = rapid.String().Draw(t, "host"), rapid.String().Draw(t, "uuid")
		line := string(r.line())
		got, err := parseRun(line[1:len(line)-1], nil)
		if err != nil || got.EndedBy != "itself" || len(got.Cards) != 1 || strings.ContainsAny(got.Host, "\n@\x1b") {
			t.Fatalf("%q gives %+v, %v", line, got, err)
		}
	})
}

func TestAbsurdRecordsAreLeftOut(t *testing.T) {
	for was, is := range map[string]string{
		"1798284296000": "0", "1798287896000": "1798284295999", " 1798287896000": " 9798287896000", " 1500": " -1",
		"6442450944": "9223372036854775807", "5368709120": "1e9", ",87": ",101", "itself 0": "itself 256",
		"lab1": "\x1b[2J", "GPU-8f6e": "=1+1", "3fa9c1d2": strings.Repeat("a", 97), ",-,-": "", "@1": "@x",
		";": strings.Repeat(";G,0,0,0,0", maxCards) + ";",
	} {
		d := Dir{Path: t.TempDir()}
		put(t, d, "usage.a.log", strings.Replace(stored, was, is, 1)+stored)
		expect(t, d, nil, Problems{Damaged: 1}, "3fa9c1d2 1h0m0s itself")
	}
}

func TestATornWriteCostsOnlyItself(t *testing.T) {
	d := Dir{Path: t.TempDir()}
	for cut := 1; cut < len(stored); cut++ {
		put(t, d, "usage.a.log", stored+stored[:cut]+stored+stored[:cut])
		expect(t, d, nil, Problems{Damaged: 1}, "3fa9c1d2 1h0m0s itself", "3fa9c1d2 1h0m0s itself")
	}
	// Some file systems fill what a crash lost with zeros.
	put(t, d, "usage.a.log", strings.Repeat("\x00", 3*maxLine)+stored+"@2 to come\n")
	expect(t, d, nil, Problems{Damaged: 1, Newer: 1}, "3fa9c1d2 1h0m0s itself")
}

func TestOnlyPlainFilesCountAndEachOnce(t *testing.T) {
	d := Dir{Path: t.TempDir()}
	genuine := put(t, d, "usage.a.log", stored)
	must(t, os.Link(genuine, d.Path+"/usage.b.log"))
	must(t, os.Symlink(put(t, d, "elsewhere", stored), d.Path+"/usage.c.log"))
	must(t, unix.Mkfifo(d.Path+"/usage.d.log", 0o644))
	must(t, os.Mkdir(d.Path+"/usage.e.run", 0o755))
	must(t, os.Chmod(put(t, d, "usage.f.log", stored), 0o666))
	expect(t, d, nil, Problems{Unreadable: 1}, "3fa9c1d2 1h0m0s itself")
}

func TestLimits(t *testing.T) {
	d := Dir{Path: t.TempDir()}
	must(t, os.Truncate(put(t, d, "usage.a.log", stored), 1<<40))
	expect(t, d, nil, Problems{OverLimit: true}, "3fa9c1d2 1h0m0s itself")

	wide := run("wide", 3000*24*time.Hour, "itself")
	wide.Cards = slices.Repeat(wide.Cards, maxCards)
	put(t, d, "usage.a.log", strings.Repeat(string(wide.line()), 3))
	expect(t, d, nil, Problems{OverLimit: true}, "wide 72000h0m0s itself", "wide 72000h0m0s itself")

	var many strings.Builder
	for i := range maxUserGPUs + 1 {
		many.WriteString(strings.Replace(stored, "GPU-8f6e", fmt.Sprint(i), 1))
	}
	put(t, d, "usage.a.log", many.String())
	expect(t, d, nil, Problems{OverLimit: true}, slices.Repeat([]string{"3fa9c1d2 1h0m0s itself"}, maxUserGPUs-1)...)
}

func TestARunCountsOnceAtEachStage(t *testing.T) {
	d := Dir{Path: t.TempDir() + "/new"}
	r := recorder(d)
	claimed := run("a", time.Hour, Running)
	claimed.Start = start.Add(-time.Second)
	live := []Run{claimed}
	live[0].User = os.Geteuid()
	expect(t, d, live, Problems{}, "a 1h0m1s running")

	// The third is too soon after the second.
	for _, age := range []time.Duration{time.Second, time.Minute, 61 * time.Second} {
		r.Progress(run("a", age, Running))
		flush(t, r)
	}
	expect(t, d, live, Problems{}, "a 1h0m0s running")
	expect(t, d, nil, Problems{}, "a 1m0s running")

	own, err := os.ReadFile(filepath.Join(d.Path, r.own))
	must(t, err)
	r.Finish(run("a", 2*time.Minute, "yield"))
	flush(t, r)
	if entries, _ := os.ReadDir(d.Path); len(entries) != 1 {
		t.Errorf("the directory has %v", entries)
	}
	// As after a crash between the append and the removal.
	put(t, d, "usage.a.run", string(own))
	expect(t, d, live, Problems{}, "a 2m0s yield")

	live[0].Start = start.Add(30 * time.Minute)
	expect(t, d, live, Problems{}, "a 2m0s yield", "a 30m0s running")
}

func TestNothingIsWrittenThroughAnotherName(t *testing.T) {
	for name, squat := range map[string]func(victim, log string) error{
		"link":      os.Symlink,
		"hard link": os.Link,
		"fifo":      func(_, log string) error { return unix.Mkfifo(log, 0o666) },
		"directory": func(_, log string) error { return os.Mkdir(log, 0o777) },
	} {
		t.Run(name, func(t *testing.T) {
			d := Dir{Path: t.TempDir()}
			victim := put(t, d, "victim", "")
			must(t, squat(victim, filepath.Join(d.Path, logName(start))))
			r := recorder(d)
			r.Finish(run("a", time.Second, "itself"))
			flush(t, r)
			expect(t, d, nil, Problems{}, "a 1s itself")
			if info, err := os.Stat(victim); err != nil || info.Size() > 0 || info.Mode() != 0o600 {
				t.Errorf("the other file is now %+v, %v", info, err)
			}
		})
	}
}

func TestWritersAtOnce(t *testing.T) {
	d := Dir{Path: t.TempDir()}
	var writers sync.WaitGroup
	for range 16 {
		writers.Go(func() {
			r := recorder(d)
			r.Finish(run("a", time.Second, "itself"))
			<-r.latest.done
		})
	}
	writers.Wait()
	expect(t, d, nil, Problems{}, slices.Repeat([]string{"a 1s itself"}, 16)...)
}

func TestTheDirectoryMayBeALinkExceptInTmp(t *testing.T) {
	target := Dir{Path: t.TempDir()}
	planted := fmt.Sprintf("/tmp/gpurun-usage-test-%d", os.Getpid())
	t.Cleanup(func() { os.Remove(planted) })
	for link, followed := range map[string]bool{t.TempDir() + "/link": true, planted: false} {
		must(t, os.Symlink(target.Path, link))
		r := recorder(Dir{Path: link})
		r.Finish(run("a", time.Hour, "itself"))
		<-r.latest.done
		_, err := Dir{Path: link}.Read(forever, nil, func(Run) {})
		if (r.latest.err == nil) != followed || (err == nil) != followed {
			t.Errorf("through %s: %v, %v", link, r.latest.err, err)
		}
	}
	expect(t, target, nil, Problems{}, "a 1h0m0s itself")
}
