"""Stands for a trainer: adds its GPUs to "gpus", takes memory, and saves on SIGTERM.

Ranks first meet at their launcher's port, and add that to "ports".
"""

import os

if "RANK" in os.environ:
    import torch.distributed as dist

    dist.init_process_group("gloo")
    dist.barrier()
    with open("ports", "a") as ports:
        print(os.environ["MASTER_PORT"], file=ports)

with open("gpus", "a") as gpus:
    print(os.environ.get("CUDA_VISIBLE_DEVICES"), os.environ.get("CUDA_DEVICE_ORDER"), file=gpus)

saving = os.environ.get("SAVING", "300ms")
steps = f"mark job alloc 1G count TERM sigterms ready up await-count sleep {saving} say last-line ready saved"
os.execvp("simjob", ["simjob", *steps.split()])
