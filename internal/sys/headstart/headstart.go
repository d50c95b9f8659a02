// Package headstart starts the driver before the Go runtime, since that is most of
// a launch. Linking it is enough, and only gpurun's main does: a library must
// start no process by being imported.
package headstart

// #cgo LDFLAGS: -ldl
import "C"
