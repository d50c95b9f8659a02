"""A Dask scheduler and its client: starts a trainer on each of two workers."""

import signal
import subprocess
import sys

from distributed import Client, LocalCluster, wait

signal.alarm(300)

cluster = LocalCluster(n_workers=0, host="localhost", scheduler_port=8786, dashboard_address=None)
client = Client(cluster)
client.wait_for_workers(2)
trainer = [sys.executable, "train.py"]
wait([client.submit(subprocess.run, trainer, resources={"GPU": 1}, pure=False) for _ in range(2)])
