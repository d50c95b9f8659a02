package cli

import (
	"strings"

	"github.com/gpurun/gpurun/internal/lists"
	"github.com/gpurun/gpurun/internal/ui/text"
)

// A habit is how Slurm, Docker, timeout or a training script spell one of our options.
type habit struct{ option, spellings string }

func habits() []habit {
	return []habit{
		{"min-free", "--mem --memory --mem-per-gpu --gpu-mem --gpu-memory --memory-reservation --vram"},
		{"time-limit", "-t --time --timeout --max-time --walltime"},
		{"devices", "-g --gpu --device --gpu-id --gpu-ids --cuda-visible-devices"},
		{"gpus", "-G --gres --gpus-per-node --gpus-per-task --num-gpus --ngpus"},
		{"grace", "-k --kill-after --stop-timeout"},
		{"name", "-J --job-name --label"},
		{"after", "--dependency --depends-on"},
		{"output", "-o --error --log --log-file"},
		{"detach", "--background --daemon"},
		{"notify", "--mail-user --mail-type"},
		{"model", "-C --constraint --gpu-type"},
	}
}

// suggest returns the option that an unknown one was meant for, or nil. Meaning
// comes before likeness: --gpu 3 is close to --gpus 3, which takes three cards.
func (n *normalizer) suggest(spelled, name string) *option {
	written := "--" + strings.ReplaceAll(name, "_", "-")
	if len(spelled) == 2 || hasAttachedNumber(spelled) {
		written = spelled[:2]
	}
	for _, h := range habits() {
		meant := n.byName(h.option)
		if meant != nil && text.Among(written, h.spellings) {
			return meant
		}
	}
	names := lists.Map(n.options, func(o *option) string { return o.Name })
	return n.byName(text.Nearest(name, names))
}

// hasAttachedNumber spots -g2.
func hasAttachedNumber(spelled string) bool {
	return len(spelled) > 2 && spelled[1] != '-' && looksLikeValue(spelled[2:])
}
