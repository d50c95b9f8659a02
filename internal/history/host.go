package history

import (
	"bytes"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"os"
	"sync"

	"github.com/gpurun/gpurun/internal/job"
)

// ThisHost returns the host that the caller is on.
func ThisHost() job.Host {
	name, _ := os.Hostname()
	return job.Host{Machine: machineHash(), Name: name}
}

// machineHash is keyed, as machine-id(5) asks: the ID itself is confidential.
var machineHash = sync.OnceValue(func() string {
	content, _ := os.ReadFile("/etc/machine-id")
	id := bytes.TrimSpace(content)
	if len(id) == 0 || string(id) == "uninitialized" {
		return ""
	}
	hash := hmac.New(sha256.New, id)
	hash.Write([]byte("gpurun"))
	return hex.EncodeToString(hash.Sum(nil)[:8])
})
