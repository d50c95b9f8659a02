package driver

import (
	"fmt"
	"os"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/NVIDIA/go-nvml/pkg/dl"
	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"github.com/gpurun/gpurun/placement"
)

const (
	libraryName = "libnvidia-ml.so.1"
	// wslLibrary is not always on the loader's path.
	wslLibrary = "/usr/lib/wsl/lib/" + libraryName
)

// library is a loaded NVML. Calling a function that it lacks ends the process,
// so every call beyond the oldest is guarded by has.
type library struct {
	nvml.Interface
	has      func(symbol string) bool
	version  func() string
	cards    []*card
	unlisted string
	wsl      bool
	sawMPS   atomic.Bool

	pidsOnce sync.Once
	foreign  bool

	linksMu    sync.Mutex
	knownLinks map[[2]string]int
}

func open() (*library, *Error) {
	awaitEarlyStart()
	lib := &library{knownLinks: map[[2]string]int{}}
	path := libraryName
	loaded := dl.New(path, dl.RTLD_LAZY|dl.RTLD_GLOBAL)
	err := loaded.Open()
	if _, statErr := os.Stat(wslLibrary); statErr == nil {
		if lib.wsl = true; err != nil {
			path = wslLibrary
			loaded = dl.New(path, dl.RTLD_LAZY|dl.RTLD_GLOBAL)
			err = loaded.Open()
		}
	}
	if err != nil {
		return nil, loadError(err)
	}
	lib.has = symbolsOf(loaded)
	for _, symbol := range []string{"nvmlInit_v2", "nvmlErrorString", "nvmlDeviceGetCount_v2", "nvmlDeviceGetHandleByIndex_v2", "nvmlDeviceGetUUID"} {
		if !lib.has(symbol) {
			return nil, &Error{
				Cause: fmt.Sprintf("%s lacks %s: it is too old, or is not NVIDIA's", libraryName, symbol),
				Hint:  "check LD_LIBRARY_PATH, or reinstall the NVIDIA driver",
			}
		}
	}

	lib.Interface = nvml.New(nvml.WithLibraryPath(path))
	if ret := lib.Init(); ret != nvml.SUCCESS {
		return nil, initError(ret)
	}
	count, ret := lib.DeviceGetCount()
	if ret != nvml.SUCCESS {
		return nil, initError(ret)
	}
	for i := range min(count, 1024) {
		lib.cards = append(lib.cards, newCard(lib, i))
	}
	lib.version = sync.OnceValue(func() (version string) {
		if lib.has("nvmlSystemGetDriverVersion") {
			version, _ = lib.SystemGetDriverVersion()
		}
		return version
	})
	// These releases changed the size of a list's entries but not the function's
	// name. Reading a list would overrun its buffer.
	if lib.has("nvmlDeviceGetComputeRunningProcesses_v3") && lib.has("nvmlDeviceGetConfComputeMemSizeInfo") && !lib.has("nvmlDeviceGetRunningProcessDetailList") {
		lib.unlisted = "drivers 535.43 to 535.86 garble their process lists"
	}
	return lib, nil
}

func symbolsOf(loaded *dl.DynamicLibrary) func(string) bool {
	var mu sync.Mutex
	found := map[string]bool{}
	return func(symbol string) bool {
		mu.Lock()
		defer mu.Unlock()
		if _, asked := found[symbol]; !asked {
			found[symbol] = loaded.Lookup(symbol) == nil
		}
		return found[symbol]
	}
}

func loadError(err error) *Error {
	if strings.Contains(err.Error(), libraryName+": cannot open shared object file") {
		return &Error{Absent: true, Cause: "no NVIDIA driver: " + libraryName + " was not found", Hint: "in a container, start it with --gpus"}
	}
	return &Error{Cause: "the NVIDIA library cannot be loaded: " + err.Error(), Hint: "check LD_LIBRARY_PATH, or reinstall the NVIDIA driver"}
}

// initError goes by the code, since the text differs between libraries.
func initError(ret nvml.Return) *Error {
	switch ret {
	case nvml.ERROR_DRIVER_NOT_LOADED:
		return &Error{Absent: true, Cause: "no NVIDIA driver: its kernel module is not loaded", Hint: "if nvidia-smi works, take the CUDA toolkit's stubs folder out of LD_LIBRARY_PATH"}
	case nvml.ERROR_LIB_RM_VERSION_MISMATCH:
		return &Error{Cause: "the NVIDIA library and kernel module differ in version", Hint: "the driver was upgraded; reboot, or reload the module"}
	case nvml.ERROR_NO_PERMISSION:
		return &Error{Cause: "this user may not open the NVIDIA driver", Hint: "check the permissions of /dev/nvidiactl"}
	case nvml.ERROR_OPERATING_SYSTEM:
		return &Error{Cause: "the operating system blocks the NVIDIA driver", Hint: "a cgroup or container denies /dev/nvidiactl"}
	}
	return &Error{
		Cause: fmt.Sprintf("the NVIDIA driver fails with NVML error %d", ret),
		Hint:  "see whether nvidia-smi works; a container that has lost its GPUs must be recreated",
	}
}

// older compares a version such as 535.104.05. An unreadable one is old.
func older(version string, major, minor int) bool {
	var a, b int
	_, _ = fmt.Sscanf(version, "%d.%d", &a, &b)
	return a < major || a == major && b < minor
}

// farthest is the distance of two GPUs about which nothing is known.
const farthest = 200

func (lib *library) links(uuids []string) (links []placement.Link) {
	if len(uuids) == 0 {
		return nil
	}
	lib.linksMu.Lock()
	defer lib.linksMu.Unlock()
	for i, a := range uuids {
		for _, b := range uuids[:i] {
			pair := [2]string{min(a, b), max(a, b)}
			if _, known := lib.knownLinks[pair]; !known {
				lib.knownLinks[pair] = lib.distance(lib.find(a), lib.find(b))
			}
			links = append(links, placement.Link{A: a, B: b, Distance: lib.knownLinks[pair]})
		}
	}
	return links
}

func (lib *library) distance(from, to *card) int {
	if from == nil || to == nil {
		return farthest
	}
	a, b := (*from.units.Load())[0].device, (*to.units.Load())[0].device
	if lib.has("nvmlDeviceGetP2PStatus") {
		if status, ret := a.GetP2PStatus(b, nvml.P2P_CAPS_INDEX_NVLINK); ret == nvml.SUCCESS && status == nvml.P2P_STATUS_OK {
			return 0
		}
	}
	if lib.has("nvmlDeviceGetTopologyCommonAncestor") {
		// Levels run from 0 to 50. The offset puts any NVLink ahead of them all.
		if level, ret := a.GetTopologyCommonAncestor(b); ret == nvml.SUCCESS {
			return 100 + int(level)
		}
	}
	return farthest
}
