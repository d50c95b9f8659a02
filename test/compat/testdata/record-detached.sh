#!/bin/sh
# Has a released gpurun store some jobs: record-detached.sh GPURUN SIMULATOR_DIR
set -eu
to=$(realpath "$(dirname "$0")")/detached
mkdir /tmp/example /tmp/example/bin /tmp/example/dev
cp "$1" /tmp/example/bin/gpurun
cp "$2/simjob" /tmp/example/bin
cp "$2/libnvidia-ml.so.1" /tmp/example
cd /tmp/example
echo 'gpu "Simulated RTX 3090" total=24G count=2' >machine
env -i PATH="$PWD/bin:/usr/bin:/bin" HOME="$PWD/home" GPUSIM="$PWD" LD_LIBRARY_PATH="$PWD" GPURUN_STATE_DIR="$PWD/state" \
	GPURUN_POLICY=/dev/null GPURUN_USAGE_DIR="$PWD/usage" GPURUN_MIN_FREE=3G TOKEN="$(printf 'caf\351')" sh -e <<'END'
umask 027
gpurun --detach --name prep -d1 --output prep.out sh -c 'echo "$TOKEN $CUDA_VISIBLE_DEVICES $(umask)"; simjob await go; test -e mended'
gpurun --detach --name train --after prep --preemptible touch trained
gpurun --detach --name done echo finished
touch go
gpurun await prep train done || gpurun requeue done
gpurun await done
gpurun --detach --name running simjob ready top await end
simjob await top
cp -r home/.local/state/gpurun stored
touch end
gpurun await running
END
find stored -name '*.json' -exec sed -i -e "s/\"$(hostname)\"/\"server\"/" \
	-e "s/$(cat /proc/sys/kernel/random/boot_id)/00000000-0000-4000-8000-000000000000/" {} +
rm -rf "$to"
cp -r stored "$to"
chmod -R a+rX "$to"
rm -r /tmp/example
