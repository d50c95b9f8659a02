"""Stands for a Ray driver: prints how many GPUs Ray has, and starts a trainer on each."""

import signal
import subprocess
import sys

import ray

signal.alarm(300)


@ray.remote(num_gpus=1, num_cpus=0)
def trial() -> None:
    subprocess.run([sys.executable, "train.py"], check=True)


ray.init()
gpus = int(ray.cluster_resources()["GPU"])
print(gpus, "GPUs", flush=True)
ray.get([trial.remote() for _ in range(gpus)])
