package container

import (
	"cmp"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
)

// checkLocal refuses an engine that may be on another host, without connecting to it.
func (e Engine) checkLocal() error {
	address := e.address()
	if address == "" || strings.HasPrefix(address, "unix://") {
		return nil
	}
	// An address may hold a password.
	if scheme, rest, found := strings.Cut(address, "://"); found {
		address = scheme + "://" + rest[strings.LastIndex(rest, "@")+1:]
	}
	return refuse(
		e.Name()+" would use a remote engine ("+address+"), where this machine's GPUs and processes mean nothing",
		"run gpurun on the engine's own host")
}

// address returns where the client connects to, or "" for this machine's own engine.
func (e Engine) address() string {
	globals, _ := readOptions(e.Options, 0, globalSwitches)
	if e.Podman {
		return e.podmanAddress(globals)
	}
	dir := cmp.Or(globals.last("--config"), e.getenv("DOCKER_CONFIG"), filepath.Join(e.getenv("HOME"), ".docker"))
	context, host := globals.last("-c --context"), cmp.Or(globals.last("-H --host"), e.getenv("DOCKER_HOST"))
	if context == "" && host == "" {
		context = cmp.Or(e.getenv("DOCKER_CONTEXT"), savedContext(dir))
	}
	if context == "" || context == "default" {
		return host
	}
	return contextAddress(dir, context)
}

func savedContext(dir string) string {
	var config struct{ CurrentContext string }
	_ = json.Unmarshal([]byte(readFile(filepath.Join(dir, "config.json"), maxFile)), &config)
	return config.CurrentContext
}

// contextAddress reads Docker's files, since an old client connects even for `context
// inspect`. If there is no such context, the command will say so itself.
func contextAddress(dir, name string) string {
	folders, _ := os.ReadDir(filepath.Join(dir, "contexts", "meta"))
	for _, folder := range folders {
		var context struct {
			Name      string
			Endpoints struct{ Docker struct{ Host string } }
		}
		_ = json.Unmarshal([]byte(readFile(filepath.Join(dir, "contexts", "meta", folder.Name(), "meta.json"), maxFile)), &context)
		if context.Name == name {
			return context.Endpoints.Docker.Host
		}
	}
	return ""
}

func (e Engine) podmanAddress(globals options) string {
	connection := cmp.Or(globals.last("-c --connection --context"), e.getenv("CONTAINER_CONNECTION"))
	if connection != "" && connection != "default" {
		return "connection " + connection
	}
	address := cmp.Or(globals.last("--url -H --host"), e.getenv("CONTAINER_HOST"))
	if globals.isOn("-r --remote") || e.Name() == "podman-remote" {
		return cmp.Or(address, "its default connection")
	}
	return address
}
