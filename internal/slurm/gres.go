package slurm

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/gpurun/gpurun/internal/sys/slurmconf"
)

// nodeGres is what Slurm's configuration says of one node's GPUs.
type nodeGres struct {
	// detect is the AutoDetect plugin, or "".
	detect string
	// records are the lines of gres.conf, in the order in which slurmd reads them.
	records []gresRecord
	// quotas come from Gres= in slurm.conf. They are nil if that does not say, as
	// for a dynamic node.
	quotas []quota
}

// A gresRecord is a line such as "Name=gpu Type=t4 File=/dev/nvidia[0-1]".
type gresRecord struct {
	gpuType string
	minors  []int
}

// A quota is an item such as "gpu:t4:2". An empty type takes any.
type quota struct {
	gpuType string
	count   int
}

func readNodeGres(confPath, node string) (nodeGres, error) {
	if confPath == "" {
		return nodeGres{}, nil
	}
	gresConf, err := slurmconf.ReadBeside(confPath, "gres.conf")
	if err != nil {
		return nodeGres{}, fmt.Errorf("reading gres.conf: %w", err)
	}
	g, err := parseGresConf(gresConf, node)
	if err != nil {
		return g, err
	}
	// Without slurm.conf the order is still known where there is only one type.
	conf, _ := slurmconf.Read(confPath)
	g.quotas, err = parseQuotas(gresOfNode(conf, node))
	return g, err
}

// parseGresConf takes plain lines before NodeName= lines, as slurmd does.
func parseGresConf(conf slurmconf.File, node string) (g nodeGres, err error) {
	var plain, named slurmconf.File
	for _, line := range conf {
		switch {
		case line["nodename"] == "":
			plain = append(plain, line)
		case line.Names(node):
			named = append(named, line)
		}
	}
	for _, line := range slices.Concat(plain, named) {
		g.detect = cmp.Or(strings.ToLower(line["autodetect"]), g.detect)
		if !strings.EqualFold(line["name"], "gpu") {
			continue
		}
		minors, err := minorsOf(line)
		if err != nil {
			return g, err
		}
		if len(minors) > 0 {
			g.records = append(g.records, gresRecord{gpuType: line["type"], minors: minors})
		}
	}
	if g.detect == "off" {
		g.detect = ""
	}
	return g, nil
}

// minorsOf returns the N of /dev/nvidiaN for each GPU of a line.
func minorsOf(line slurmconf.Line) (minors []int, err error) {
	// MultipleFiles is one GPU, with others of its files, such as /dev/dri/card1.
	multiple := line["multiplefiles"]
	files, err := slurmconf.Expand(cmp.Or(line["file"], line["files"], multiple))
	if err != nil {
		return nil, fmt.Errorf("reading gres.conf: %w", err)
	}
	for _, file := range files {
		digits, named := strings.CutPrefix(filepath.Base(file), "nvidia")
		minor, err := strconv.ParseUint(digits, 10, 16)
		switch {
		case named && err == nil:
			minors = append(minors, int(minor))
		case multiple == "":
			return nil, fmt.Errorf("gres.conf names %s, which is not an NVIDIA card", file)
		}
	}
	if multiple != "" && len(minors) != 1 {
		return nil, fmt.Errorf("gres.conf names %s, which is not one NVIDIA card", multiple)
	}
	return minors, nil
}

// gresOfNode returns the value of a node's Gres=, or "".
func gresOfNode(conf slurmconf.File, node string) string {
	byDefault := ""
	for _, line := range conf {
		if strings.EqualFold(line["nodename"], "default") {
			byDefault = cmp.Or(line["gres"], byDefault)
		} else if line.Names(node) {
			return cmp.Or(line["gres"], byDefault)
		}
	}
	return ""
}

// parseQuotas reads "gpu:a100:2(S:0),gpu:t4,shard:8". Types keep the order of
// their first mention, and repeats add up.
func parseQuotas(gres string) (quotas []quota, err error) {
	for item := range strings.SplitSeq(gres, ",") {
		item, _, _ = strings.Cut(item, "(")
		parts := strings.Split(item, ":")
		if parts[0] != "gpu" {
			continue
		}
		q, ok := parseQuota(parts[1:])
		if !ok {
			return nil, fmt.Errorf("cannot read Gres=%s in slurm.conf", item)
		}
		at := slices.IndexFunc(quotas, func(known quota) bool { return known.gpuType == q.gpuType })
		if at < 0 {
			quotas = append(quotas, q)
		} else {
			quotas[at].count += q.count
		}
	}
	untyped := slices.ContainsFunc(quotas, func(q quota) bool { return q.gpuType == "" })
	if untyped && len(quotas) > 1 {
		return nil, errors.New("slurm.conf gives the node GPUs both with and without a type")
	}
	return quotas, nil
}

// parseQuota reads what follows "gpu:": a type, a count, both or neither.
func parseQuota(parts []string) (q quota, ok bool) {
	parts = slices.DeleteFunc(parts, func(part string) bool { return part == "no_consume" })
	q.count = 1
	if len(parts) > 0 {
		count, err := strconv.ParseUint(parts[len(parts)-1], 10, 16)
		if err == nil {
			q.count, parts = int(count), parts[:len(parts)-1]
		}
	}
	if len(parts) > 0 {
		q.gpuType = parts[0]
	}
	return q, len(parts) <= 1
}

// count is how many GPUs slurm.conf gives the node, or 0 if it does not say.
func (g nodeGres) count() (sum int) {
	for _, q := range g.quotas {
		sum += q.count
	}
	return sum
}

// merge returns the minors in slurmd's order before any AutoDetect. Each type of
// Gres= in turn takes the records of that type until it has its count, and the
// files that are then left of a record are dropped.
func (g nodeGres) merge() (minors []int, err error) {
	if g.quotas == nil {
		return g.asWritten()
	}
	records := slices.Clone(g.records)
	for _, q := range g.quotas {
		fits := func(r gresRecord) bool { return q.gpuType == "" || strings.EqualFold(r.gpuType, q.gpuType) }
		for lacking := q.count; lacking > 0; {
			at := slices.IndexFunc(records, fits)
			if at < 0 {
				return nil, fmt.Errorf("gres.conf has too few files for the %s of slurm.conf", q)
			}
			taken := min(lacking, len(records[at].minors))
			minors = append(minors, records[at].minors[:taken]...)
			records = slices.Delete(records, at, at+1)
			lacking -= taken
		}
	}
	return minors, nil
}

func (g nodeGres) asWritten() (minors []int, err error) {
	for _, r := range g.records {
		if !strings.EqualFold(r.gpuType, g.records[0].gpuType) {
			return nil, errors.New("the node has GPUs of several types, and slurm.conf has no Gres= to give their order")
		}
		minors = append(minors, r.minors...)
	}
	return minors, nil
}

func (q quota) String() string {
	if q.gpuType == "" {
		return fmt.Sprintf("gpu:%d", q.count)
	}
	return fmt.Sprintf("gpu:%s:%d", q.gpuType, q.count)
}
