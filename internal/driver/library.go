package driver

import (
	"fmt"
	"os"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/NVIDIA/go-nvml/pkg/dl"
	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"github.com/gpurun/gpurun/internal/sys/spawn"
)

const (
	libraryName = "libnvidia-ml.so.1"
	// wslLibrary is not always on the loader's path.
	wslLibrary = "/usr/lib/wsl/lib/" + libraryName
	maxCards   = 1024
)

// requiredSymbols are the functions that are called without asking has.
var requiredSymbols = []string{"nvmlInit_v2", "nvmlErrorString", "nvmlDeviceGetCount_v2", "nvmlDeviceGetHandleByIndex_v2", "nvmlDeviceGetUUID"}

// library is a loaded NVML. Calling a function that it lacks ends the process,
// so every call beyond the oldest is guarded by has.
type library struct {
	nvml.Interface
	has      func(symbol string) bool
	version  func() string
	cards    []*card
	unlisted string // why no process list can be read
	wsl      bool
	sawMPS   atomic.Bool
	pids     pidTable
	names    nameTable

	linksMu   sync.Mutex
	distances map[[2]string]int
}

func open() (*library, *Error) {
	spawn.AwaitEarlyThread() // see package headstart
	_, err := os.Stat(wslLibrary)
	wsl := err == nil
	file, err := load(wsl)
	if err != nil {
		return nil, loadError(err)
	}
	lib := &library{
		Interface: nvml.New(nvml.WithLibraryPath(file.Name)), has: symbolsOf(file), wsl: wsl,
		names: nameTable{names: map[model]string{}}, distances: map[[2]string]int{},
	}
	for _, symbol := range requiredSymbols {
		if !lib.has(symbol) {
			return nil, symbolError(file, symbol)
		}
	}
	ret := lib.Init()
	if ret != nvml.SUCCESS {
		return nil, initError(file, ret)
	}
	count, ret := lib.DeviceGetCount()
	if ret != nvml.SUCCESS {
		return nil, initError(file, ret)
	}
	for i := range min(count, maxCards) {
		lib.cards = append(lib.cards, newCard(lib, i))
	}
	lib.version = sync.OnceValue(lib.readVersion)
	if lib.hasWideEntries() {
		lib.unlisted = "drivers 535.43 to 535.86 garble their process lists"
	}
	return lib, nil
}

func load(wsl bool) (*dl.DynamicLibrary, error) {
	file := dl.New(libraryName, dl.RTLD_LAZY|dl.RTLD_GLOBAL)
	err := file.Open()
	if err != nil && wsl {
		file = dl.New(wslLibrary, dl.RTLD_LAZY|dl.RTLD_GLOBAL)
		err = file.Open()
	}
	return file, err
}

func symbolsOf(file *dl.DynamicLibrary) func(string) bool {
	var mu sync.Mutex
	found := map[string]bool{}
	return func(symbol string) bool {
		mu.Lock()
		defer mu.Unlock()
		if _, asked := found[symbol]; !asked {
			found[symbol] = file.Lookup(symbol) == nil
		}
		return found[symbol]
	}
}

// hasWideEntries recognises the releases that changed the size of a list's entries
// but not the function's name. Reading a list would overrun its buffer.
func (lib *library) hasWideEntries() bool {
	return lib.has("nvmlDeviceGetComputeRunningProcesses_v3") &&
		lib.has("nvmlDeviceGetConfComputeMemSizeInfo") &&
		!lib.has("nvmlDeviceGetRunningProcessDetailList")
}

func (lib *library) readVersion() (version string) {
	if lib.has("nvmlSystemGetDriverVersion") {
		version, _ = lib.SystemGetDriverVersion()
	}
	return version
}

// olderThan compares the version, such as 535.104.05. An unreadable one is old.
func (lib *library) olderThan(major, minor int) bool {
	version := make([]int, 2)
	_, _ = fmt.Sscanf(lib.version(), "%d.%d", &version[0], &version[1])
	return slices.Compare(version, []int{major, minor}) < 0
}

// find returns the card that has a GPU, or nil if none is known to.
func (lib *library) find(uuid string) *card {
	for _, c := range lib.cards {
		if c.has(uuid) {
			return c
		}
	}
	return nil
}
