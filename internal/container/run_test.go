package container

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/gpurun/gpurun/placement"
)

var twoCards = Job{
	ID: "j", Attempt: "j-1", Variables: []string{"GPURUN_JOB_ID=j", "PYTHONUNBUFFERED=1"},
	Cards: Cards{GPUs: []placement.GPU{{Index: 5, Bus: 9, UUID: "GPU-b"}, {Index: 3, Bus: 7, UUID: "GPU-a"}}},
}

// parse never finds a real client: the engine's program does not exist.
func parse(t *testing.T, line string, env ...string) (Run, Engine) {
	t.Helper()
	words := strings.Fields(line)
	r, ok := Parse(words)
	if !ok {
		t.Fatalf("%s: not a run", line)
	}
	return r, r.Engine(filepath.Join(t.TempDir(), words[0]), env)
}

func TestWhatIsNoRun(t *testing.T) {
	for _, line := range []string{
		"docker", "docker run", "docker run --rm", "docker run -e", "docker run --help img", "docker ps run x", "docker -H run ps",
		"docker compose run x", "docker exec c run x", "docker container", "docker container ls", "python run x", "podman --root run x",
	} {
		if _, ok := Parse(strings.Fields(line)); ok {
			t.Errorf("%s is taken for a run", line)
		}
	}
}

func TestTheCommandAsItIsRun(t *testing.T) {
	short := strings.NewReplacer(
		"--label gpurun.job=j --label gpurun.attempt=j-1", "L",
		`--gpus "device=GPU-b,GPU-a"`, "G", "--device nvidia.com/gpu=GPU-b --device nvidia.com/gpu=GPU-a", "CDI",
		"--env NVIDIA_VISIBLE_DEVICES=GPU-b,GPU-a", "N", "--env CUDA_VISIBLE_DEVICES=GPU-b,GPU-a", "C",
		"--env GPURUN_JOB_ID=j", "J", "--env PYTHONUNBUFFERED=1", "P")
	file := filepath.Join(t.TempDir(), "env")
	if err := os.WriteFile(file, []byte("\ufeffPYTHONUNBUFFERED=0\r\n# GPURUN_JOB_ID=x\nNVIDIA_VISIBLE_DEVICES=all\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	for line, want := range map[string]string{
		"docker run img --gpus all -d":                            "docker run L G N C J P img --gpus all -d",
		"docker -D -l info container run -it --gpus all img":      "docker -D -l info container run L G N C J P -it img",
		"docker run --gpus=2 --name -d -ed -- img":                "docker run L G N C J P --name -d -ed -- img",
		`docker run --gpus all,"capabilities=compute,utility" i`:  `docker run L G,"capabilities=compute,utility" N C J P i`,
		"docker run --device nvidia.com/gpu=all --device=/d img":  "docker run L CDI N C J P --device=/d img",
		"podman --root /r run --gpus all --rootfs /fs sh":         "podman --root /r run L CDI N C J P --rootfs /fs sh",
		"podman run -iePYTHONUNBUFFERED= -e GPURUN_JOB_ID img":    "podman run L CDI N C J -iePYTHONUNBUFFERED= -e GPURUN_JOB_ID img",
		"docker run -e CUDA_VISIBLE_DEVICES=1 --detach=false img": "docker run L G N J P -e CUDA_VISIBLE_DEVICES=1 --detach=false img",
		"docker run -te NVIDIA_VISIBLE_DEVICES=all img":           "docker run L G N C J P -te NVIDIA_VISIBLE_DEVICES=GPU-b,GPU-a img",
		"docker run --env-file " + file + " img":                  "docker run L G N C J --env-file " + file + " img",
	} {
		r, e := parse(t, line)
		if err := r.Check(e, 2); err != nil {
			t.Errorf("%s: %v", line, err)
		}
		if got := short.Replace(strings.Join(r.Words(e, twoCards), " ")); got != want {
			t.Errorf("%s\n got %s\nwant %s", line, got, want)
		}
	}
}

func TestCUDAsNumbering(t *testing.T) {
	byIndex := Cards{GPUs: twoCards.Cards.GPUs, ByIndex: true}
	for _, c := range []struct {
		line  string
		cards Cards
		want  string
	}{
		{"docker run img", byIndex, "GPU-b,GPU-a 1,0"},
		{"docker run --privileged img", byIndex, "GPU-b,GPU-a 5,3"},
		{"docker run --privileged img", twoCards.Cards, "GPU-b,GPU-a GPU-b,GPU-a"},
		{"docker run --gpus all img", Cards{}, "void "},
	} {
		r, _ := parse(t, c.line)
		values := strings.NewReplacer(runtimeVariable+"=", "", cudaVariable+"=", "")
		if got := values.Replace(strings.Join(r.CardVariables(c.cards), " ")); got != c.want {
			t.Errorf("%s: got %q, want %q", c.line, got, c.want)
		}
	}
}

func TestRefusals(t *testing.T) {
	for line, want := range map[string]string{
		"docker run -dit img":                                 "--detach docker run",
		"podman run --detach=1 img":                           "--detach podman run",
		"docker run --gpus device=1 img":                      "--devices 1 ",
		`docker run --gpus "device=0,2" img`:                  "--devices 0,2 ",
		"docker run --gpus device=0,2 img":                    "--devices 0,2 ",
		"docker run --gpus 0 img":                             "--devices 0 ",
		"docker run --gpus 4 img":                             "--gpus 4 ",
		`docker run --gpus "all img`:                          "leave it out",
		"podman run --gpus 0,1 img":                           "--devices 0,1 ",
		"podman run --device nvidia.com/gpu=GPU-c img":        "--devices GPU-c ",
		"docker run --device=/dev/nvidia3:/dev/nvidia0 img":   "--devices 3 ",
		"docker run -e NVIDIA_VISIBLE_DEVICES=1 img":          "--devices 1 ",
		"docker run -e CUDA_VISIBLE_DEVICES=2 img":            "--devices 2 ",
		"docker run --privileged -eCUDA_VISIBLE_DEVICES=0 im": "--devices 0 ",
		"docker -H ssh://other run img":                       "own host",
		"docker --host=tcp://other:2375 run img":              "own host",
		"podman -r run img":                                   "own host",
		"podman run --url ssh://other/s img":                  "own host",
		"podman -c other run img":                             "own host",
		"podman-remote run img":                               "own host",
		"docker -H unix:///s run --device /dev/nvidiactl img": "",
		"podman --url unix:///s run -c 512 img":               "",
	} {
		r, e := parse(t, line)
		refusal, refused := errors.AsType[Refusal](r.Check(e, 2))
		if refused != (want != "") || !strings.Contains(refusal.Hint, want) {
			t.Errorf("%s: refused: %t, with the hint %q; want %q", line, refused, refusal.Hint, want)
		}
	}
}

func TestARemoteEngineInTheEnvironment(t *testing.T) {
	for _, c := range [][2]string{
		{"docker", "DOCKER_HOST=tcp://ann:secret@other"}, {"podman", "CONTAINER_HOST=ssh://other"}, {"podman", "CONTAINER_CONNECTION=other"},
	} {
		r, e := parse(t, c[0]+" run img", c[1])
		if err := r.Check(e, 1); err == nil || !strings.Contains(err.Error(), "other)") || strings.Contains(err.Error(), "secret") {
			t.Errorf("%s: %v", c[1], err)
		}
	}
}

func TestOwnCgroup(t *testing.T) {
	for cgroups, want := range map[string]string{
		"0::/system.slice/docker-ID.scope\n":                    "/sys/fs/cgroup/system.slice/docker-ID.scope",
		"0::/user.slice/libpod-ID.scope/container\n":            "/sys/fs/cgroup/user.slice/libpod-ID.scope",
		"9:cpu,cpuacct:/docker/ID\n8:pids:/docker/ID\n0::/ID\n": "/sys/fs/cgroup/pids/docker/ID",
		"8:pids:/user.slice\n0::/\n":                            "",
	} {
		if got := ownCgroup(cgroups, "ID"); got != want {
			t.Errorf("%q: got %q, want %q", cgroups, got, want)
		}
	}
}

func TestAPIDFromTheEngineIsNoProof(t *testing.T) {
	c := Container{ID: strings.Repeat("ab", 32)}
	c.prove(strconv.Itoa(os.Getpid()))
	if c.Top.PID != 0 || len(c.Processes()) > 0 {
		t.Errorf("this test is taken for the container: %+v", c)
	}
}

func TestEngineIn(t *testing.T) {
	for script, want := range map[string]string{
		"cd /w && /usr/bin/docker run img":          "docker",
		"set -e\nid=$(podman --root /r run img)":    "podman",
		"# docker run img\necho try docker run img": "",
		"gpurun -m 6G docker run img":               "",
		"docker pull img\nrun":                      "",
	} {
		if got := EngineIn(script); got != want {
			t.Errorf("%q: got %q, want %q", script, got, want)
		}
	}
}

// The choices build options whose end is known, whatever the parser makes of them.
func FuzzTheImagesArgumentsStay(f *testing.F) {
	f.Add([]byte{0, 1, 2, 3, 4, 5}, "all", "img\n--gpus\nall\n-d")
	f.Add([]byte{6, 7, 8, 9, 10, 11}, "--rm", "img\n--device\nnvidia.com/gpu=all\n-e\nNVIDIA_VISIBLE_DEVICES=all")
	f.Add([]byte{1, 9, 3}, "NVIDIA_VISIBLE_DEVICES=all", "-\n--\nrun")
	f.Fuzz(func(t *testing.T, choices []byte, value, rest string) {
		shapes := [][]string{
			{"--rm"}, {"--gpus", value}, {"--gpus=" + value}, {"-e", value}, {"-it"}, {"--name", value}, {"-itv", value},
			{"-tv" + value + "x"}, {"--device", value}, {"--env=" + value}, {"--privileged=false"}, {"--device=nvidia.com/gpu=all"},
		}
		own := strings.Split(rest, "\n")
		for _, program := range []string{"docker", "podman"} {
			e := Engine{Program: program, Podman: program == "podman"}
			// Any words at all are safe to read.
			if r, ok := Parse(slices.Concat([]string{program, "run"}, own)); ok && len(r.options.named("--env-file")) == 0 {
				_ = r.checkCards(e, 2)
				r.Words(e, twoCards)
			}

			words := []string{program, "run"}
			for _, choice := range choices {
				words = append(words, shapes[int(choice)%len(shapes)]...)
			}
			if len(own[0]) > 1 && own[0][0] == '-' {
				words = append(words, "--")
			}
			r, ok := Parse(slices.Concat(words, own))
			if !ok {
				t.Fatalf("%q is no run", words)
			}
			got := r.Words(e, twoCards)
			again, image := readOptions(got, 2, runSwitches)
			if !slices.Equal(got[image:], own) {
				t.Fatalf("%q and %q became %q", words, own, got)
			}
			if asked := len(again.named("--gpus")) + len(slices.DeleteFunc(again, func(o option) bool { return !isCDIDevice(o) })); asked > 2 {
				t.Fatalf("%q asks for more than the job's cards", got)
			}
		}
	})
}
