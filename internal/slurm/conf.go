package slurm

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// maxNames bounds what one host list expands to.
const maxNames = 100_000

// A line of a configuration file has its keys in lower case.
type line map[string]string

// ConfPath returns where slurm.conf is, or "" on a machine without Slurm.
func ConfPath() string {
	for _, path := range []string{os.Getenv("SLURM_CONF"), "/etc/slurm/slurm.conf", "/etc/slurm-llnl/slurm.conf", "/run/slurm/conf/slurm.conf"} {
		if _, err := os.Stat(path); err == nil {
			return path
		}
	}
	return ""
}

func readConf(path string, depth int) ([]line, error) {
	content, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	return parseConf(string(content), func(name string) ([]line, error) {
		if depth >= 8 {
			return nil, errors.New("its includes go too deep")
		}
		if !filepath.IsAbs(name) {
			name = filepath.Join(filepath.Dir(path), name)
		}
		// A missing include must not pass for a missing gres.conf.
		lines, err := readConf(name, depth+1)
		if err != nil {
			return nil, errors.New(err.Error())
		}
		return lines, nil
	})
}

// parseConf reads lines such as
//
//	NodeName=n[1-2] Name=gpu File=/dev/nvidia[0-3]  # comment
func parseConf(content string, include func(name string) ([]line, error)) (lines []line, err error) {
	content = strings.ReplaceAll(strings.ReplaceAll(content, "\r\n", "\n"), "\\\n", "")
	for text := range strings.Lines(content) {
		text, _, _ = strings.Cut(text, "#")
		words := strings.Fields(text)
		if len(words) == 2 && strings.EqualFold(words[0], "include") {
			more, err := include(words[1])
			if err != nil {
				return nil, err
			}
			lines = append(lines, more...)
			continue
		}
		l := line{}
		for word := range strings.FieldsSeq(strings.NewReplacer(" = ", "=", " =", "=", "= ", "=").Replace(strings.Join(words, " "))) {
			if key, value, ok := strings.Cut(word, "="); ok {
				l[strings.ToLower(key)] = strings.Trim(value, `"`)
			}
		}
		if len(l) > 0 {
			lines = append(lines, l)
		}
	}
	return lines, nil
}

func (l line) names(node string) bool {
	nodes, _ := expand(l["nodename"])
	return slices.Contains(nodes, node)
}

// expand turns "a,n[1-2,05]x" into a, n1x, n2x and n05x.
func expand(list string) ([]string, error) {
	var done []string
	stems := []string{""}
	for list != "" {
		at := strings.IndexAny(list, ",[")
		if at < 0 {
			at = len(list)
		}
		for i := range stems {
			stems[i] += list[:at]
		}
		if list = list[at:]; strings.HasPrefix(list, ",") {
			done, stems, list = append(done, stems...), []string{""}, list[1:]
		} else if list != "" {
			ranges, rest, closed := strings.Cut(list[1:], "]")
			numbers, ok := expandRanges(ranges)
			if !closed || !ok || len(done)+len(stems)*len(numbers) > maxNames {
				return nil, fmt.Errorf("cannot read the range [%s", ranges)
			}
			var longer []string
			for _, stem := range stems {
				for _, n := range numbers {
					longer = append(longer, stem+n)
				}
			}
			stems, list = longer, rest
		}
	}
	return slices.DeleteFunc(append(done, stems...), func(name string) bool { return name == "" }), nil
}

func expandRanges(ranges string) (numbers []string, ok bool) {
	for part := range strings.SplitSeq(ranges, ",") {
		from, to, isRange := strings.Cut(part, "-")
		if !isRange {
			to = from
		}
		first, err1 := strconv.ParseUint(from, 10, 31)
		last, err2 := strconv.ParseUint(to, 10, 31)
		if err1 != nil || err2 != nil || last < first || len(from) > 16 || last-first+uint64(len(numbers)) > maxNames {
			return nil, false
		}
		for n := first; n <= last; n++ {
			numbers = append(numbers, fmt.Sprintf("%0*d", len(from), n))
		}
	}
	return numbers, true
}

// setting returns every value of a key, joined by commas.
func setting(lines []line, key string) string {
	var values []string
	for _, l := range lines {
		if value, ok := l[strings.ToLower(key)]; ok {
			values = append(values, value)
		}
	}
	return strings.Join(values, ",")
}

// MissingSettings returns the settings that a node with hooks should have and
// lacks, each with its reason.
func MissingSettings(confPath string) (missing []string, err error) {
	conf, err := readConf(confPath, 0)
	if err != nil {
		return nil, err
	}
	cgroups, _ := readConf(filepath.Join(filepath.Dir(confPath), "cgroup.conf"), 0)
	has := func(lines []line, key, part string) bool {
		value := strings.ToLower(setting(lines, key))
		return value != "" && strings.Contains(value, part)
	}
	for _, want := range []struct {
		present bool
		advice  string
	}{
		{has(conf, "Prolog", ""), "Prolog=/usr/bin/gpurun, to check a job's GPUs before it starts"},
		{has(conf, "Epilog", ""), "Epilog=/usr/bin/gpurun, to end what a job leaves"},
		// Contain and X11 imply Alloc.
		{has(conf, "PrologFlags", "alloc") || has(conf, "PrologFlags", "contain") || has(conf, "PrologFlags", "x11"), "PrologFlags=Alloc, so that the prolog runs on every node of a job"},
		{has(conf, "PrologEpilogTimeout", "") || has(conf, "EpilogTimeout", ""), "PrologEpilogTimeout=120, so that no hook can hold a node for good"},
		{has(conf, "SchedulerParameters", "nohold_on_prolog_fail"), "SchedulerParameters=nohold_on_prolog_fail, so that a refused job runs elsewhere"},
		{has(conf, "ProctrackType", "cgroup") || !has(conf, "ProctrackType", ""), "ProctrackType=proctrack/cgroup, so that no process escapes its job"},
		{has(conf, "TaskPlugin", "cgroup"), "TaskPlugin=task/cgroup, to confine jobs"},
		{has(cgroups, "ConstrainDevices", "yes"), "ConstrainDevices=yes in cgroup.conf, to keep jobs off other GPUs"},
	} {
		if !want.present {
			missing = append(missing, want.advice)
		}
	}
	return missing, nil
}
