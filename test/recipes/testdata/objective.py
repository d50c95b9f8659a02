"""Stands for a trainer that Optuna tunes: takes memory, and adds its GPUs to "gpus"."""

import os
import subprocess

import optuna


def objective(trial: optuna.Trial) -> float:
    lr = trial.suggest_float("lr", 1e-5, 1e-1, log=True)
    subprocess.run(["simjob", "alloc", "1G", "sleep", "500ms"], check=True)
    with open("gpus", "a") as gpus:
        print(os.environ["CUDA_VISIBLE_DEVICES"], lr, file=gpus)
    return abs(lr - 1e-3)
