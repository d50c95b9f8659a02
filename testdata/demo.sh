#!/usr/bin/env bash
# Runs the real gpurun binary on simulated GPUs, in a directory that it removes.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
sim=${DEMO_SIM:-$root/bin/sim}
dir=$(mktemp -d -t gpurun-demo-XXXXXX)
trap 'rm -rf "$dir"' EXIT
cd "$dir"

mkdir dev
cp "$sim/libnvidia-ml.so.1" .
cp "$root/testdata/machines/shared-server" machine
unset CUDA_VISIBLE_DEVICES SLURM_JOB_ID "${!GPURUN_@}"
# A demo's --detach must not turn on the user's linger.
mkdir no-systemd
ln -s /bin/false no-systemd/loginctl
export PATH=${DEMO_BIN:-$root/bin}:$sim:$dir/no-systemd:$PATH
export GPUSIM=$dir LD_LIBRARY_PATH=$dir GPURUN_STATE_DIR=$dir/state XDG_STATE_HOME=$dir
export GPURUN_POLICY=/dev/null GPURUN_USAGE_DIR=$dir/usage
# A simulated job lasts only while this script holds the leash.
exec 9>leash
flock 9

# The trainer's worker leaves its process group and outlives it. It takes memory
# on every card that it can see.
cat >train <<'END'
#!/bin/sh
memory='alloc-on 0 1827 alloc-on 2 5457 alloc-on 3 1825' lasts=200ms
[ "$CUDA_VISIBLE_DEVICES" ] && memory='alloc 1827' lasts=5s
exec simjob daemon [ setsid name worker $memory ready worker.$$ hold ] await worker.$$ sleep $lasts say 'training done'
END
cat >fit <<'END'
#!/bin/sh
[ "$1" = 0.1 ] && exec simjob alloc 4G sleep 200ms say 'the loss is NaN' exit 1
exec simjob alloc 4G sleep 200ms say "fitted with $1"
END
cat >pretrain <<'END'
#!/bin/sh
[ -e checkpoint ] && exec simjob alloc 20G say 'resumed, and finished'
exec simjob alloc 20G block TERM ready begun await-signal TERM ready checkpoint say saved exit 143
END
chmod +x train fit pretrain

say() { printf '\n# %s\n' "$*"; }
show() {
	printf '$ %s\n' "$*"
	"$@" 2>&1 9>&-
}

echo 'These GPUs are simulated. The gpurun binary and the processes are real.'
say 'Run bare, the job ends, but its worker keeps memory on three cards.'
show ./train
show gpurun status
say 'So the next job does not fit. gpurun says whose memory is in the way.'
show gpurun --min-free 6G ./train || [ $? = 75 ]
show gpurun clean "$(cat worker.*)"
say 'Under gpurun the same job gets the freest card, and leaves nothing.'
show gpurun --min-free 6G ./train

say 'On a machine with one idle card, a sweep is queued. It needs no terminal and no daemon.'
cp "$root/testdata/machines/idle-1" machine
for lr in 0.1 0.01; do show gpurun --detach --name "lr-$lr" -m 6G ./fit "$lr"; done
show gpurun await 'lr-*' || [ $? = 1 ]
show gpurun logs lr-0.1
say 'A long job borrows the card. It saves when another job needs that, and then goes on.'
show gpurun --detach --preemptible --name long ./pretrain
simjob await begun
show gpurun -m 6G ./fit 0.001
show gpurun logs -f long

# A detached gpurun still writes here for a moment after its job has ended.
gpurun=$(command -v gpurun)
for process in /proc/[0-9]*; do
	while [ "$process/cwd" -ef . ] && [ "$process/exe" -ef "$gpurun" ]; do sleep 0.05; done
done
