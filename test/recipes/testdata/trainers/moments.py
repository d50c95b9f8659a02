"""Has a trainer wait at three moments until it is displaced. Each makes a file moment.N first.

It leaves SIGTERM to the trainer, and only listens in. Importing it takes simulated GPU memory.
"""

import os
import signal
import sys
import threading

STEPS = 400
LIFETIME_SECONDS = 600

if "HAS_MEMORY" not in os.environ:
    os.environ["HAS_MEMORY"] = "1"
    os.execvp("simjob", ["simjob", "alloc", "1G", "exec", sys.executable, *sys.argv])
assert signal.getsignal(signal.SIGHUP) == signal.SIG_IGN, "a shutdown would kill this trainer while it saves"
signal.alarm(LIFETIME_SECONDS)
latest_step = 0


def stepped(step: int) -> None:
    global latest_step
    latest_step = step
    print(f"step {step}")
    if step == 50:
        await_displacement(1)


def half_saved() -> None:
    if latest_step == 200:
        await_displacement(2)
    # This save outlasts the time that the job has.
    if latest_step == 300 and await_displacement(3):
        signal.raise_signal(signal.SIGKILL)


def await_displacement(moment: int) -> bool:
    if os.path.exists(f"moment.{moment}"):
        return False
    heard, hear = os.pipe()
    os.set_blocking(hear, False)
    signal.set_wakeup_fd(hear)
    open(f"moment.{moment}", "w").close()
    while os.read(heard, 1)[0] != signal.SIGTERM:
        pass
    # Transformers acts on it after 3 s, in which a tiny model would finish.
    for thread in threading.enumerate():
        if isinstance(thread, threading.Timer):
            thread.join()
    return True


def write_in_halves(path: str, content: bytes) -> None:
    middle = len(content) // 2
    with open(path, "wb", buffering=0) as file:
        file.write(content[:middle])
        half_saved()
        file.write(content[middle:])
