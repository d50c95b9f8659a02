#!/bin/sh
# tmpfiles.d acts only at the next boot, and only where systemd runs.
set -e
mkdir -p /run/gpurun /var/lib/gpurun
chmod 1777 /run/gpurun /var/lib/gpurun
