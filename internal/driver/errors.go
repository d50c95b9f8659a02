package driver

import (
	"fmt"
	"path/filepath"
	"strings"

	"github.com/NVIDIA/go-nvml/pkg/dl"
	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"github.com/gpurun/gpurun/placement"
)

const reinstallHint = "check LD_LIBRARY_PATH, or reinstall the NVIDIA driver"

func loadError(err error) *Error {
	if strings.Contains(err.Error(), libraryName+": cannot open shared object file") {
		return &Error{Absent: true, Cause: "no NVIDIA driver: " + libraryName + " was not found", Hint: "in a container, start it with --gpus"}
	}
	return &Error{Cause: "the NVIDIA library cannot be loaded: " + err.Error(), Hint: reinstallHint}
}

func symbolError(file *dl.DynamicLibrary, symbol string) *Error {
	return &Error{Cause: fmt.Sprintf("%s lacks %s: it is too old, or is not NVIDIA's", pathOf(file), symbol), Hint: reinstallHint}
}

// initError goes by the code, since the text differs between libraries.
func initError(file *dl.DynamicLibrary, ret nvml.Return) *Error {
	switch ret {
	case nvml.ERROR_DRIVER_NOT_LOADED:
		return notLoadedError(pathOf(file), ret.Error())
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

// notLoadedError tells a machine without the kernel module from the CUDA toolkit's
// stub, which gives the same code whatever GPUs there are. The stub comes in a
// folder named for it, and its text for an error says what it is.
func notLoadedError(path, errorText string) *Error {
	target, _ := filepath.EvalSymlinks(path)
	inStubs := func(path string) bool { return filepath.Base(filepath.Dir(path)) == "stubs" }
	isStub := inStubs(path) || inStubs(target) || strings.Contains(errorText, "stub")
	if !isStub {
		return &Error{Absent: true, Cause: "no NVIDIA driver: its kernel module is not loaded", Hint: "see whether nvidia-smi works"}
	}
	hint := "take " + filepath.Dir(path) + " out of LD_LIBRARY_PATH or /etc/ld.so.conf.d"
	if target != path {
		hint += ", or remove that link to " + target
	}
	return &Error{Cause: path + " is the CUDA toolkit's stub, which hides any GPU", Hint: hint}
}

// pathOf returns the path at which the loader found a library.
func pathOf(file *dl.DynamicLibrary) string {
	path, err := file.Path()
	if err != nil || filepath.IsAbs(file.Name) {
		return file.Name
	}
	return path
}

// faultOf explains the failure of a call about one card.
func faultOf(ret nvml.Return) placement.Fault {
	switch ret {
	case nvml.SUCCESS:
		return ""
	case nvml.ERROR_GPU_IS_LOST, nvml.ERROR_UNKNOWN:
		return placement.Lost
	case nvml.ERROR_RESET_REQUIRED:
		return placement.NeedsReset
	case nvml.ERROR_NO_PERMISSION:
		return placement.Forbidden
	case nvml.ERROR_INSUFFICIENT_POWER:
		return "lacks power"
	}
	return placement.Fault(fmt.Sprintf("fails with NVML error %d", ret))
}

// faultUnlessRefused is faultOf for an optional figure, which a card may refuse.
func faultUnlessRefused(ret nvml.Return) placement.Fault {
	if ret == nvml.ERROR_NOT_SUPPORTED || ret == nvml.ERROR_NO_PERMISSION || ret == nvml.ERROR_FUNCTION_NOT_FOUND {
		return ""
	}
	return faultOf(ret)
}
