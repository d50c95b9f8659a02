package machine

import (
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/gpurun/gpurun/internal/devices"
	"github.com/gpurun/gpurun/internal/lists"
	"github.com/gpurun/gpurun/internal/sys/slurmjob"
	"github.com/gpurun/gpurun/internal/ui/text"
	"github.com/gpurun/gpurun/placement"
)

const (
	visibleVariable = "CUDA_VISIBLE_DEVICES"
	orderVariable   = "CUDA_DEVICE_ORDER"
	busOrder        = "PCI_BUS_ID"
)

// A Filter narrows the GPUs that the caller's CUDA_VISIBLE_DEVICES leaves. Its
// zero value keeps them all.
type Filter struct {
	// Devices and Exclude are lists, as devices.Select reads them.
	Devices, Exclude string
	// Model is a part of the GPU's name, in any letter case.
	Model string
}

// Candidates are the GPUs that a launch may choose from.
type Candidates struct {
	GPUs []placement.GPU
	// Limit is the inherited CUDA_VISIBLE_DEVICES=..., if it hides some GPU.
	Limit string
	// Ambiguous means that its numbers may follow CUDA's own order.
	Ambiguous bool

	byUUID bool // the inherited list names UUIDs
}

// Note tells of the Limit, which people often forget. It follows a sentence.
func (c Candidates) Note() string {
	if c.Limit == "" {
		return ""
	}
	return " (limited by " + c.Limit + ")"
}

// Apply returns the candidates among a machine's GPUs. If there are none, the
// error says why.
func (f Filter) Apply(all []placement.GPU) (Candidates, error) {
	c, err := visible(all)
	if err != nil {
		return c, err
	}
	inherited := c.GPUs
	for _, step := range []struct {
		option, value string
		narrow        func(all, gpus []placement.GPU, value string) ([]placement.GPU, error)
	}{{"--devices", f.Devices, listed}, {"--exclude", f.Exclude, notListed}, {"--model", f.Model, ofModel}} {
		if step.value == "" {
			continue
		}
		c.GPUs, err = step.narrow(all, c.GPUs, step.value)
		if err != nil {
			return c, &Error{Reason: step.option + ": " + err.Error()}
		}
		if len(c.GPUs) == 0 {
			return c, &Error{
				Reason: fmt.Sprintf("%s %s leaves no GPU to choose from, of %s%s", step.option, step.value, withModels(inherited), c.Note()),
				Hint:   "GPURUN_DEVICES, GPURUN_EXCLUDE and GPURUN_MODEL count as options too",
			}
		}
	}
	return c, nil
}

func listed(all, gpus []placement.GPU, list string) ([]placement.GPU, error) {
	named, err := devices.Select(all, list)
	return lists.Filter(gpus, func(g placement.GPU) bool { return devices.Contains(named, g) }), err
}

func notListed(all, gpus []placement.GPU, list string) ([]placement.GPU, error) {
	named, err := devices.Select(all, list)
	return lists.Filter(gpus, func(g placement.GPU) bool { return !devices.Contains(named, g) }), err
}

func ofModel(_, gpus []placement.GPU, model string) ([]placement.GPU, error) {
	model = strings.ToLower(model)
	return lists.Filter(gpus, func(g placement.GPU) bool { return strings.Contains(strings.ToLower(g.Name), model) }), nil
}

// withModels returns "GPUs 0,1 (RTX 3090 x2)".
func withModels(gpus []placement.GPU) string {
	var models []string
	for _, g := range gpus {
		if g.Name != "" {
			models = append(models, g.Model())
		}
	}
	if len(models) == 0 {
		return placement.Describe(gpus...)
	}
	return fmt.Sprintf("%s (%s)", placement.Describe(gpus...), text.Tally(models))
}

// visible applies the caller's CUDA_VISIBLE_DEVICES.
func visible(all []placement.GPU) (Candidates, error) {
	if err := checkSlurm(); err != nil {
		return Candidates{}, err
	}
	if err := checkLoginGPUs(all); err != nil {
		return Candidates{}, err
	}
	if len(all) == 0 {
		return Candidates{}, &Error{Reason: "no GPU is known to the NVIDIA driver", Hint: "add --allow-cpu to run without one", NoGPU: true}
	}
	value, set := os.LookupEnv(visibleVariable)
	if !set {
		return Candidates{GPUs: all}, nil
	}
	c := Candidates{GPUs: devices.Visible(all, value)}
	if len(c.GPUs) == 0 {
		return c, &Error{
			Reason: fmt.Sprintf("no GPU is visible under %s=%q", visibleVariable, text.Cut(value, 100)),
			Hint:   "correct it or unset it; gpurun never widens it", NoGPU: true,
		}
	}
	c.byUUID = devices.NamesUUIDs(value)
	if len(c.GPUs) < len(all) {
		c.Limit = visibleVariable + "=" + text.Cut(value, 50)
		orderIsKnown := c.byUUID || os.Getenv(orderVariable) == busOrder || slurmjob.Step() != ""
		c.Ambiguous = !orderIsKnown && hasOtherModel(all, c.GPUs[0])
	}
	return c, nil
}

func hasOtherModel(all []placement.GPU, g placement.GPU) bool {
	return g.Name != "" && slices.ContainsFunc(all, func(other placement.GPU) bool { return other.Name != "" && other.Name != g.Name })
}
