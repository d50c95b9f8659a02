package status

import (
	"fmt"
	"strings"

	"github.com/gpurun/gpurun/internal/lists"
	"github.com/gpurun/gpurun/internal/ui/text"
)

// An exposition is gauges in Prometheus's text format. Prometheus's own writer needs
// protobuf, whose registries would be built at the start of every launch.
type exposition struct{ strings.Builder }

type label struct{ name, value string }

func (e *exposition) family(name, help string) {
	fmt.Fprintf(e, "# HELP %s %s\n# TYPE %[1]s gauge\n", name, help)
}

func (e *exposition) sample(name string, value int64, labels ...label) {
	escape := strings.NewReplacer(`\`, `\\`, `"`, `\"`)
	// Safe leaves no line break and no invalid UTF-8.
	pairs := lists.Map(labels, func(l label) string { return l.name + `="` + escape.Replace(text.Safe(l.value)) + `"` })
	if len(pairs) > 0 {
		name += "{" + strings.Join(pairs, ",") + "}"
	}
	fmt.Fprintf(e, "%s %d\n", name, value)
}

// single is a family of one sample.
func (e *exposition) single(name, help string, value int64) {
	e.family(name, help)
	e.sample(name, value)
}
