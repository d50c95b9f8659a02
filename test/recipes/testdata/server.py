"""Drives the kernel "gpurun" through jupyter_client, as a Jupyter server does."""

import os
import signal
import time

from jupyter_client.manager import start_new_kernel

PATIENCE = 60
# In one long sleep, Python would overlook a signal that came just before it.
WORK = "for _ in range(60_000): time.sleep(0.01)"
signal.alarm(300)

manager, client = start_new_kernel(kernel_name="gpurun", startup_timeout=PATIENCE)


def run(code: str) -> None:
    reply = client.execute_interactive(code, timeout=PATIENCE)
    assert reply["content"]["status"] == "ok", reply


def await_file(name: str) -> None:
    while not os.path.exists(name):
        time.sleep(0.01)


def take_memory(mark: str) -> None:
    steps = ["simjob", "mark", mark, "alloc", "1G", "ready", f"{mark}.up", "hold"]
    run(f"import subprocess; subprocess.Popen({steps}, start_new_session=True)")
    await_file(f"{mark}.up")


run("import os, time; print('on GPU', os.environ['CUDA_VISIBLE_DEVICES']); kept = 42")
for press in range(4):
    client.execute(f"open('busy.{press}', 'w').close()\n{WORK}", stop_on_error=False)
    await_file(f"busy.{press}")
    manager.interrupt_kernel()
    print(client.get_shell_msg(timeout=PATIENCE)["content"]["ename"])
run("print('kept', kept)")

take_memory("before")
manager.restart_kernel()
client.wait_for_ready(timeout=PATIENCE)
take_memory("job")
run("import os; print(os.getpid(), file=open('kernel', 'w'), flush=True)")
signal.pause()
