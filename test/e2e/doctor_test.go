package e2e

import (
	"testing"

	"github.com/gpurun/gpurun/internal/sys/proc"
	"github.com/gpurun/gpurun/test/rig"
)

func TestDoctorSaysWhoSeesTheClaims(t *testing.T) {
	m := machine(t, "idle-1")
	m.NeedNamespaces()
	const claim = "shared by all users"
	m = m.With("GPURUN_STATE_DIR=" + m.Path("tmp/gpurun"))
	m.Run("mkdir -m 777 tmp job").Exits(0)
	if !proc.InContainer() {
		m.Run("gpurun doctor").Exits(0).Prints("^ok +state .*" + claim)
		m.Run("unshare --mount gpurun doctor").Exits(0).Prints("^ok +state .*" + claim)
	}
	// As under systemd's PrivateTmp, and Slurm's job_container/tmpfs.
	for _, mount := range []string{"-t tmpfs none", "--bind job"} {
		script := "sh -c 'mount " + mount + " tmp && gpurun doctor'"
		m.Run("unshare --mount " + script).Exits(0).Prints("^warn +state +claims are not shared").Omits(claim)
		// A container cannot see what the host has there.
		m.Run(rig.Container + script).Exits(0).Prints("^ok +state .* cannot be told").Omits(claim)
	}
	m.Run("chmod 700 tmp").Exits(0)
	m.Run("gpurun doctor").Exits(0).Prints("^warn +state .* is closed to some users").Omits(claim)
}

func TestAFrozenHomeDoesNotHangDoctor(t *testing.T) {
	m := machine(t, "idle-1")
	home := newDisk(m)
	home.freeze()
	m.With("HOME=" + home.path).Shell("gpurun doctor | cat").Exits(0).Prints("^warn +history .*its file system does not answer")
}
