package doctor

import (
	"strings"
	"testing"

	"github.com/moby/sys/mountinfo"
)

func TestVisibility(t *testing.T) {
	const (
		host      = "20 30 0:21 / /run rw - tmpfs tmpfs rw\n30 1 8:1 / / rw - ext4 /dev/sda1 rw\n"
		image     = "30 1 0:50 / / rw - overlay overlay rw\n"
		systemd   = "40 30 8:1 /tmp/systemd-private-9f-jupyter.service-Ab/tmp /tmp rw - ext4 /dev/sda1 rw\n"
		slurm     = "40 30 8:1 /var/spool/jobs/7/.7 /tmp rw - ext4 /dev/sda1 rw\n"
		tmpfs     = "40 30 0:60 / /tmp rw - tmpfs tmpfs rw\n"
		restored  = "41 40 8:1 /tmp/gpurun /tmp/gpurun rw - ext4 /dev/sda1 rw\n"
		covered   = "39 30 8:1 /tmp/gpurun /tmp/gpurun rw - ext4 /dev/sda1 rw\n"
		elsewhere = "40 30 0:60 / /tmp/gpu rw - tmpfs tmpfs rw\n"
		volume    = "40 30 8:1 /tmp/gpurun /tmp/gpurun rw - ext4 /dev/sda1 rw\n"
	)
	for name, c := range map[string]struct {
		own, ofInit string
		inContainer bool
		want        visibility
	}{
		"a plain machine":          {host, host, false, machineWide},
		"everyone's tmpfs":         {host + tmpfs, host + tmpfs, false, machineWide},
		"a mount of a like name":   {host + elsewhere, host, false, machineWide},
		"PrivateTmp":               {host + systemd, host, false, private},
		"PrivateTmp under hidepid": {host + systemd, "", false, private},
		"job_container/tmpfs":      {host + slurm, host, false, private},
		"a tmpfs of its own":       {host + tmpfs, host, false, private},
		"the host's mounted back":  {host + tmpfs + restored, host, false, machineWide},
		"the host's covered":       {host + covered + tmpfs, host, false, private},
		"with the host's PIDs":     {image, host, false, private},
		"a container":              {image, image, true, containerOnly},
		"a container's volume":     {image + volume, image + volume, true, unknown},
		"a container's tmpfs":      {image + tmpfs, image + tmpfs, true, unknown},
		"hidepid":                  {host, "", false, unknown},
		"no /proc":                 {"", "", false, unknown},
	} {
		if got := judgeVisibility("/tmp/gpurun", parse(t, c.own), parse(t, c.ofInit), c.inContainer); got != c.want {
			t.Errorf("%s: got %d, want %d", name, got, c.want)
		}
	}
}

func parse(t *testing.T, text string) []*mountinfo.Info {
	mounts, err := mountinfo.GetMountsFromReader(strings.NewReader(text), nil)
	if err != nil {
		t.Fatal(err)
	}
	return mounts
}
