#!/bin/sh
# Only on removal (rpm says 0), and only if empty: jobs may still be running, and
# the accounts are the lab's.
case $1 in
remove | purge | 0) rmdir /run/gpurun /var/lib/gpurun 2>/dev/null || true ;;
esac
