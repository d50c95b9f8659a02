package container

import (
	"cmp"
	"encoding/csv"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/gpurun/gpurun/internal/ui/text"
	"github.com/gpurun/gpurun/placement"
)

const (
	cdiPrefix = "nvidia.com/gpu="
	// NVIDIA's runtime reads the first, which CUDA images set to "all". CUDA reads the second.
	runtimeVariable = "NVIDIA_VISIBLE_DEVICES"
	cudaVariable    = "CUDA_VISIBLE_DEVICES"
)

// Cards are a job's GPUs.
type Cards struct {
	GPUs []placement.GPU
	// ByIndex is for a program that cannot read UUIDs.
	ByIndex bool
}

func (c Cards) uuids() string { return strings.Join(placement.UUIDs(c.GPUs), ",") }

func (c Cards) forRuntime() string { return cmp.Or(c.uuids(), "void") }

// CardVariables returns the settings that are right inside the container. The client
// needs them too, since `-e NAME` and --env-host pass on its own.
func (r Run) CardVariables(c Cards) []string {
	return []string{runtimeVariable + "=" + c.forRuntime(), cudaVariable + "=" + r.forCUDA(c)}
}

// forCUDA prefers UUIDs, which are right whichever cards the container sees.
func (r Run) forCUDA(c Cards) string {
	if !c.ByIndex || r.seesEveryCard() {
		return placement.Export(c.GPUs, !c.ByIndex)
	}
	// Inside, the cards count from 0 in the order of the bus.
	inside := slices.SortedStableFunc(slices.Values(c.GPUs), func(a, b placement.GPU) int { return cmp.Compare(a.Bus, b.Bus) })
	var indices []string
	for _, g := range c.GPUs {
		indices = append(indices, strconv.Itoa(slices.Index(placement.UUIDs(inside), g.UUID)))
	}
	return strings.Join(indices, ",")
}

func (r Run) seesEveryCard() bool { return r.options.isOn("--privileged") }

// usesCDI is true for Docker only if the command shows that it can.
func (r Run) usesCDI(e Engine) bool { return e.Podman || slices.ContainsFunc(r.options, isCDIDevice) }

func isCDIDevice(o option) bool { return o.name == "--device" && strings.HasPrefix(o.value, cdiPrefix) }

// cardOptions gives the container exactly those cards.
func (r Run) cardOptions(e Engine, c Cards) (words []string) {
	if len(c.GPUs) == 0 {
		return nil
	}
	if r.usesCDI(e) {
		for _, g := range c.GPUs {
			words = append(words, "--device", cdiPrefix+g.UUID)
		}
		return words
	}
	request, _ := parseGPUs(r.options.last("--gpus"))
	var line strings.Builder
	_ = csv.NewWriter(&line).WriteAll([][]string{append([]string{"device=" + c.uuids()}, request.others...)})
	return []string{"--gpus", strings.TrimSuffix(line.String(), "\n")}
}

// narrowed returns the words after "run", less what asks for all cards.
func (r Run) narrowed(c Cards) []string {
	words := slices.Clone(r.words)
	for _, o := range slices.Backward(r.options) {
		switch {
		case o.name == "--gpus" || isCDIDevice(o):
			words = slices.Delete(words, o.first, o.last+1)
		case text.Among(o.name, "-e --env") && o.value == runtimeVariable+"=all":
			words[o.last] = strings.TrimSuffix(words[o.last], "all") + c.forRuntime()
		}
	}
	return words[r.verb+1:]
}

// A gpusRequest is the value of --gpus, such as all,"capabilities=compute,utility".
type gpusRequest struct {
	devices, count string
	others         []string
}

func parseGPUs(value string) (request gpusRequest, err error) {
	fields, err := csv.NewReader(strings.NewReader(value)).Read()
	for _, field := range fields {
		key, value, hasKey := strings.Cut(field, "=")
		_, notNumber := strconv.Atoi(field)
		switch {
		case key == "device":
			request.devices = value
		case key == "count":
			request.count = value
		case hasKey:
			request.others = append(request.others, field)
		case request.devices != "": // the quotes around a list were left out
			request.devices += "," + field
		case field == "all", notNumber == nil && request.count == "":
			request.count = field
		default: // podman takes a list of names
			request.devices = strings.TrimPrefix(request.count+","+field, ",")
		}
	}
	return request, err
}

// checkCards refuses a command that chooses its cards itself.
func (r Run) checkCards(e Engine, count int) error {
	for _, o := range r.options.named("--gpus") {
		if err := checkGPUs(o.value, e, count); err != nil {
			return err
		}
	}
	for _, o := range r.options.named("--device") {
		if card := cardOf(o.value); card != "" && card != "all" {
			return particular("--device "+o.value, card)
		}
	}
	own := r.ownVariables()
	if cards := own[runtimeVariable]; !text.Among(cards, "all none void") && cards != "" {
		return particular(runtimeVariable+"="+cards, cards)
	}
	if cards := own[cudaVariable]; !r.existInside(cards, count) {
		return particular(cudaVariable+"="+cards, cards)
	}
	return nil
}

func checkGPUs(value string, e Engine, count int) error {
	request, err := parseGPUs(value)
	meansAll := text.Among(request.count, "all -1")
	isNumber := request.count != "" && !meansAll
	namesDevices := request.devices != "" && request.devices != "all"
	// podman takes a number for an index, and nobody means no GPU by --gpus 0.
	isIndex := e.Podman || request.count == "0"
	switch {
	case err != nil:
		return refuse(fmt.Sprintf("--gpus %q cannot be read", value), "leave it out: gpurun gives the container its GPUs")
	case namesDevices:
		return particular("--gpus "+value, request.devices)
	case isNumber && isIndex:
		return particular("--gpus "+value, request.count)
	case isNumber && request.count != strconv.Itoa(count):
		return refuse("--gpus "+value+" is not the job's number of GPUs", "leave it out, and write 'gpurun --gpus "+request.count+" ...'")
	}
	return nil
}

// cardOf returns the card that a --device names, or "".
func cardOf(device string) string {
	if name, isCDI := strings.CutPrefix(device, cdiPrefix); isCDI {
		return name
	}
	path, _, _ := strings.Cut(device, ":")
	minor, isNVIDIA := strings.CutPrefix(path, "/dev/nvidia")
	if _, err := strconv.ParseUint(minor, 10, 32); isNVIDIA && err == nil {
		return minor
	}
	return ""
}

// existInside reports whether a list for CUDA can only mean the job's cards, or none.
func (r Run) existInside(list string, count int) bool {
	if list == "" || list == "-1" {
		return true
	}
	for word := range strings.SplitSeq(list, ",") {
		index, err := strconv.Atoi(word)
		isBeyond := count > 0 && index >= count
		if err != nil || r.seesEveryCard() || isBeyond {
			return false
		}
	}
	return true
}

func particular(setting, cards string) error {
	return refuse(setting+" names particular GPUs, which may not be the job's", "leave it out, and write 'gpurun --devices "+cards+" ...'")
}
