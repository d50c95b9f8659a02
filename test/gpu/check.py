#!/usr/bin/env python3
"""Check gpurun on a real GPU, against PyTorch and nvidia-smi.

Run it with a Python that has PyTorch, preferably while one GPU is idle: the
memory checks read the whole card. It prints a summary to paste into a report,
and exits 0 only if every check passed.
"""

from __future__ import annotations

import argparse
import contextlib
import importlib
import json
import os
import platform
import re
import select
import shutil
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any, Callable, Iterator, NamedTuple

MIB = 1 << 20
ALLOCATION_MIB = 1024
# A card counts as back, and an allocation as seen, within this much.
SLACK_MIB = 128
# Importing PyTorch from a cold network disk can take minutes.
START_SECONDS = 300
END_SECONDS = 90
# gpurun samples memory at least every 2 s.
SAMPLED_SECONDS = 3
# The training is given longer and longer, until its limit falls after its start.
TRAINING_LIMITS = (30, 90, START_SECONDS)
MARK = "gpurun-check "


class Failure(Exception):
    """A check did not hold, or could not be made."""


def require(condition: object, problem: str) -> None:
    if not condition:
        raise Failure(problem)


# The jobs: this file again, run with --role. They report on stdout, take their
# cues from stdin, and end when it closes, so that none outlives the checks.


def role(name: str) -> list[str]:
    return [sys.executable, os.path.abspath(__file__), "--role", name]


def tell(**facts: object) -> None:
    os.write(1, f"\n{MARK}{json.dumps({'pid': os.getpid(), **facts})}\n".encode())


def await_cue() -> None:
    os.read(0, 1)


def linger() -> None:
    """Wait for stdin to close, leaving its cues to others."""
    poll = select.poll()
    poll.register(0, select.POLLHUP)
    poll.poll()
    os._exit(0)


def torch() -> Any:
    return importlib.import_module("torch")


def allocate() -> object:
    tensor = torch().ones(ALLOCATION_MIB * MIB, dtype=torch().uint8, device="cuda")
    torch().cuda.synchronize()
    return tensor


def visible_uuids() -> list[str]:
    cuda = torch().cuda
    cards = [cuda.get_device_properties(i) for i in range(cuda.device_count())]
    if not all(hasattr(card, "uuid") for card in cards):
        sys.exit("this PyTorch does not give devices' UUIDs; use a newer one")
    return ["GPU-" + str(card.uuid).replace("GPU-", "") for card in cards]


def device_descriptors() -> list[str]:
    targets = []
    for fd in os.listdir("/proc/self/fd"):
        with contextlib.suppress(FileNotFoundError):
            targets.append(os.readlink(f"/proc/self/fd/{fd}"))
    return [target for target in targets if "/dev/nvidia" in target]


def play(name: str) -> None:
    if name == "describe":
        tell(torch=str(torch().__version__), cuda=torch().version.cuda, uuids=visible_uuids())
        return
    if name == "leak":
        subprocess.Popen(role("worker"), start_new_session=True)
        await_cue()
        return

    inherited = device_descriptors()
    tensor = allocate()
    if name == "worker":
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        tell()
        linger()
    elif name == "fork":
        if os.fork() == 0:
            os.setsid()
            signal.signal(signal.SIGTERM, signal.SIG_IGN)
            tell(parent=os.getppid())
            linger()
        await_cue()
        os.kill(os.getpid(), signal.SIGKILL)
    elif name == "train":
        tell()
        subprocess.Popen(role("worker"), start_new_session=True)
        linger()
    elif name == "peak":
        tell()
        await_cue()
        del tensor
        torch().cuda.empty_cache()
        time.sleep(SAMPLED_SECONDS)
    elif name == "hold":
        tell(
            uuids=visible_uuids(),
            given=os.environ.get("GPURUN_JOB_GPU_UUIDS"),
            visible=os.environ.get("CUDA_VISIBLE_DEVICES"),
            inherited=inherited,
            opened=device_descriptors(),
        )
        await_cue()
        # Python's own shutdown would count as time for release.
        os._exit(0)


# What the machine says, without asking gpurun.


def output(*command: str) -> str:
    done = subprocess.run(command, capture_output=True, text=True, timeout=END_SECONDS)
    said = (done.stderr or done.stdout).strip()
    require(done.returncode == 0, f"{command[0]} exited {done.returncode}: {said}")
    return done.stdout.strip()


def smi(query: str) -> list[list[str]]:
    lines = output("nvidia-smi", query, "--format=csv,noheader,nounits").splitlines()
    return [[cell.strip() for cell in line.split(",")] for line in lines if "," in line]


class Card(NamedTuple):
    number: str
    uuid: str
    name: str
    total_mib: str
    driver: str

    def processes(self) -> dict[int, int]:
        """Return the MiB charged to each PID."""
        rows = smi("--query-compute-apps=gpu_uuid,pid,used_memory")
        return {int(pid): int(mib) for uuid, pid, mib in rows if uuid == self.uuid and mib.isdigit()}

    def used(self) -> int:
        mib = {uuid: mib for uuid, mib in smi("--query-gpu=uuid,memory.used")}[self.uuid]
        # A card with unified memory has no figure of its own.
        return int(mib) if mib.isdigit() else sum(self.processes().values())


def alive(pid: int) -> bool:
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


def working_in(folder: Path) -> list[int]:
    """Return the live processes whose current directory is this folder."""
    pids = []
    for link in Path("/proc").glob("[0-9]*/cwd"):
        with contextlib.suppress(OSError):
            if link.samefile(folder):
                pids.append(int(link.parent.name))
    return pids


def wait_until(condition: Callable[[], bool], problem: str) -> None:
    deadline = time.monotonic() + END_SECONDS
    while not condition():
        require(time.monotonic() < deadline, f"{problem} after {END_SECONDS} s")
        time.sleep(0.02)


class Job:
    """A command that the checks started, and the only kind that they signal."""

    def __init__(self, command: list[str], env: dict[str, str], folder: Path | None = None) -> None:
        self.log = tempfile.TemporaryFile("a+", errors="replace")
        self.process = subprocess.Popen(
            command, env=env, cwd=folder, bufsize=0, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=self.log
        )
        assert self.process.stdin and self.process.stdout
        self.cues, self.lines = self.process.stdin, self.process.stdout

    def __enter__(self) -> Job:
        return self

    def __exit__(self, *_: object) -> None:
        self.cues.close()
        try:
            self.process.wait(END_SECONDS)
        except subprocess.TimeoutExpired:
            self.process.kill()
        # Whatever a failed check left must be gone before the next one measures.
        while select.select([self.lines], [], [], END_SECONDS)[0] and self.lines.read(4096):
            pass
        self.lines.close()
        self.log.close()

    def said(self) -> str:
        self.log.seek(0)
        # The indented lines are a traceback's frames.
        return " / ".join([line.strip() for line in self.log if not line[0].isspace()][-4:])

    def hear(self) -> dict[str, Any]:
        deadline = time.monotonic() + START_SECONDS
        while time.monotonic() < deadline:
            if not select.select([self.lines], [], [], 1)[0]:
                continue
            line = self.lines.readline().decode(errors="replace")
            if line.startswith(MARK):
                return dict(json.loads(line[len(MARK) :]))
            if not line:
                raise Failure(f"the job ended early, with status {self.wait()}: {self.said()}")
        raise Failure(f"the job was silent for {START_SECONDS} s: {self.said()}")

    def cue(self) -> None:
        self.cues.write(b"x")

    def wait(self) -> int:
        # Popen.wait with a timeout polls every 50 ms, too coarsely for timing.
        deadline = time.monotonic() + END_SECONDS
        while self.process.poll() is None:
            require(time.monotonic() < deadline, f"still running after {END_SECONDS} s")
            time.sleep(0.0005)
        return self.process.returncode

    def expect(self, status: int) -> None:
        require(self.wait() == status, f"status {self.process.returncode}, not {status}: {self.said()}")


class Checks:
    """Each check returns what it saw, or raises Failure."""

    def __init__(self, gpurun: str, cards: list[Card], scratch: Path) -> None:
        self.gpurun, self.cards, self.report = gpurun, cards, scratch / "report.json"
        self.card = min(cards, key=Card.used)
        self.before = 0
        # The user's defaults and history stay out of it. Others' claims still count.
        self.env = {k: v for k, v in os.environ.items() if not k.startswith("GPURUN_") or k == "GPURUN_STATE_DIR"}
        self.env["XDG_STATE_HOME"] = str(scratch)

    def start(self, name: str, *options: str, card: Card | None = None) -> Job:
        card = card or self.card
        self.before = card.used()
        self.report.write_text("{}")
        common = ["--devices", card.uuid, "--min-free", "3G", "--grace", "3", "--report", str(self.report)]
        return Job([self.gpurun, *common, *options, "--", *role(name)], self.env)

    def outcome(self) -> dict[str, Any]:
        return dict(json.loads(self.report.read_text()))

    def rise(self, card: Card | None = None) -> int:
        return (card or self.card).used() - self.before

    def require_held(self, card: Card | None = None) -> int:
        mib = self.rise(card)
        require(mib > ALLOCATION_MIB - SLACK_MIB, f"nvidia-smi shows {mib} MiB of the job's {ALLOCATION_MIB}")
        return mib

    def require_freed(self) -> None:
        mib, outcome = self.rise(), self.outcome()
        require(mib < SLACK_MIB, f"nvidia-smi shows {mib} MiB more than before the job")
        require(outcome["memory"] == "freed", f"the verdict is {outcome['memory']}: {outcome['memory_reasons']}")

    def require_ended(self, pid: int) -> None:
        """Require, with no wait, what gpurun promises when it returns."""
        require(not alive(pid), f"process {pid} outlived gpurun")
        self.require_freed()
        require(pid in [p["pid"] for p in self.outcome()["leftovers"]], f"the report does not list leftover {pid}")

    def right_card(self, ids: str) -> str:
        checked, full = [], []
        for card in self.cards:
            with self.start("hold", "--ids", ids, card=card) as job:
                try:
                    seen = job.hear()
                except Failure:
                    if job.process.poll() != 75:
                        raise
                    full.append(card.number)
                    continue
                require(seen["given"] == card.uuid, f"asked for {card.uuid}, but was given {seen['given']}")
                require(seen["uuids"] == [card.uuid], f"was given {card.uuid}, but PyTorch sees {seen['uuids']}")
                require(seen["visible"].isdigit() == (ids == "index"), f"CUDA_VISIBLE_DEVICES is {seen['visible']}")
                # A neighbour may have released memory meanwhile.
                if seen["pid"] not in card.processes():
                    self.require_held(card)
                job.cue()
                job.expect(0)
                checked.append(card.number)
        require(checked, "no GPU has 3 GiB available")
        return f"PyTorch agrees on GPU {','.join(checked)}" + (f"; no room on {','.join(full)}" if full else "")

    def leaked_worker(self) -> str:
        with self.start("leak") as job:
            worker = job.hear()["pid"]
            mib = self.require_held()
            job.cue()
            job.expect(0)
            self.require_ended(worker)
        return f"ended, and its {mib} MiB came back"

    def forked_holder(self) -> str:
        with self.start("fork") as job:
            child = job.hear()
            self.require_held()
            job.cue()
            wait_until(lambda: not alive(child["parent"]), "the parent lives")
            mib = self.rise()
            job.expect(-signal.SIGKILL)
            self.require_ended(child["pid"])
        return f"ended; {mib} MiB stayed after the parent died, and none after gpurun"

    def killed_gpurun(self) -> str:
        with self.start("train") as job:
            pids = [job.hear()["pid"], job.hear()["pid"]]
            mib = self.require_held()
            began = time.monotonic()
            job.process.kill()
            wait_until(lambda: not any(map(alive, pids)), "the job lives")
            wait_until(lambda: self.rise() < SLACK_MIB, "the memory is not back")
            return f"job ended and {mib} MiB back in {time.monotonic() - began:.1f} s, with --grace 3"

    def peak(self) -> str:
        with self.start("peak") as job:
            pid = job.hear()["pid"]
            time.sleep(SAMPLED_SECONDS)
            # In a container, the driver's PIDs may not be ours.
            expected = self.card.processes().get(pid) or self.require_held()
            job.cue()
            job.expect(0)
        peak = self.outcome()["gpus"][0]["peak_bytes"]
        require(peak is not None, f"the report has no peak; nvidia-smi says {expected} MiB")
        both = f"report {peak // MIB} MiB, nvidia-smi {expected} MiB"
        require(abs(peak // MIB - expected) <= 0.05 * expected, both)
        return both

    def train(self, folder: Path, limit: int, last_step: int, status: int) -> str:
        """Run train.sh, require that nothing of it is left, and return its log."""
        options = ["--devices", self.card.uuid, "--min-free", "3G", "--time-limit", str(limit), "--report", str(self.report)]
        script = ["bash", str(Path(__file__).resolve().with_name("train.sh")), "1", str(last_step)]
        # This Python's torchrun comes first.
        env = {**self.env, "PATH": os.path.dirname(sys.executable) + os.pathsep + self.env["PATH"]}
        self.before = self.card.used()
        with Job([self.gpurun, *options, "--", *script], env, folder) as job:
            job.process.wait(limit + END_SECONDS)
            log = (folder / "train.log").read_text(errors="replace")
            require(job.wait() == status, f"status {job.wait()}, not {status}: {job.said()} / {log[-300:]}")
            require(not working_in(folder), f"processes {working_in(folder)} outlived gpurun")
            self.require_freed()
        return log

    def checkpoint(self) -> str:
        folder = self.report.with_name("training")
        folder.mkdir()
        for limit in TRAINING_LIMITS:
            (folder / "checkpoint.pt").unlink(missing_ok=True)
            log = self.train(folder, limit, last_step=1_000_000, status=124)
            if "step 10, loss" in log:
                break
        saved = re.search(r"^saved (step (\d+) with weights \S+)$", log, re.MULTILINE)
        if not saved:
            raise Failure(f"nothing was saved at --time-limit {limit}: {log[-300:]}")
        log = self.train(folder, START_SECONDS, last_step=int(saved[2]) + 5, status=0)
        require(f"resumed {saved[1]}\n" in log, f"the second run did not resume {saved[1]}: {log[-300:]}")
        return f"torchrun saved step {saved[2]} at --time-limit {limit}, and resumed from it"

    def descriptors(self) -> str:
        with self.start("hold") as job:
            seen = job.hear()
            job.cue()
            job.expect(0)
        require(not seen["inherited"], f"the job inherited {seen['inherited']}")
        require(seen["opened"], "cannot tell: none shows even while CUDA is in use")
        return f"none inherited; CUDA then opened {len(seen['opened'])}"

    def launch_time(self) -> str:
        times = []
        for _ in range(11):
            began = time.monotonic()
            with Job([self.gpurun, "true"], self.env) as job:
                job.expect(0)
                times.append(time.monotonic() - began)
        return f"'gpurun true' takes {spread(times)}"

    def release_time(self) -> str:
        def release(job: Job) -> float:
            with job:
                job.hear()
                began = time.monotonic()
                job.cue()
                job.expect(0)
                return time.monotonic() - began

        wrapped, bare = [], []
        for _ in range(3):
            wrapped.append(release(self.start("hold")))
            require(self.outcome()["memory"] == "freed", f"the verdict is {self.outcome()['memory']}")
            bare.append(release(Job(role("hold"), {**self.env, "CUDA_VISIBLE_DEVICES": self.card.uuid})))
        return f"exit to verdict {spread(wrapped)}; bare exit {spread(bare)}"

    def all(self) -> dict[str, Callable[[], str]]:
        return {
            "right card, --ids index": lambda: self.right_card("index"),
            "right card, --ids uuid": lambda: self.right_card("uuid"),
            "leaked worker": self.leaked_worker,
            "forked holder": self.forked_holder,
            "kill -9 of gpurun": self.killed_gpurun,
            "checkpoint and resume": self.checkpoint,
            "peak memory": self.peak,
            "device descriptors": self.descriptors,
            "launch time": self.launch_time,
            "release time": self.release_time,
        }


def spread(seconds: list[float]) -> str:
    ms = [1000 * s for s in seconds]
    return f"{statistics.median(ms):.0f} ms (median of {len(ms)}, {min(ms):.0f} to {max(ms):.0f})"


PROBLEMS = (Failure, OSError, subprocess.SubprocessError)


@contextlib.contextmanager
def explained(problem: str) -> Iterator[None]:
    try:
        yield
    except PROBLEMS as error:
        raise Failure(f"{problem}: {error}") from error


def run(gpurun: str, scratch: Path) -> bool:
    with explained("cannot run gpurun; name it with --gpurun PATH"):
        version = output(gpurun, "--version")
    with explained("no NVIDIA GPU found"):
        cards = [Card(*row) for row in smi("--query-gpu=index,uuid,name,memory.total,driver_version")]
        require(cards, "nvidia-smi lists none")
    with explained(f"{sys.executable} cannot use PyTorch"), Job(role("describe"), dict(os.environ)) as job:
        seen = job.hear()
    usable = [card for card in cards if card.uuid in seen["uuids"]]
    require(usable, f"PyTorch {seen['torch']} sees no whole GPU; check its build, CUDA_VISIBLE_DEVICES and MIG")
    checks = Checks(gpurun, usable, scratch)

    print(version)
    print(f"Linux {platform.release()} {platform.machine()}, {' '.join(platform.libc_ver())}")
    print(f"driver {cards[0].driver}, PyTorch {seen['torch']} (CUDA {seen['cuda']}), Python {platform.python_version()}")
    for card in cards:
        print(f"GPU {card.number}: {card.name}, {card.used()} of {card.total_mib} MiB in use")
    print(f"memory checks on GPU {checks.card.number}; other processes on it: {len(checks.card.processes())}\n")

    results = []
    for name, check in checks.all().items():
        try:
            result, detail = "ok", check()
        except PROBLEMS as error:
            result, detail = "FAIL", str(error)
        results.append(result == "ok")
        print(f"{result:4}  {name:24} {detail}", flush=True)
    print(f"\n{sum(results)} of {len(results)} checks passed")
    return all(results)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gpurun", metavar="PATH", default="gpurun", help="the binary to check (default: from PATH)")
    parser.add_argument("--role", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.role:
        play(args.role)
        return 0
    gpurun = os.path.abspath(shutil.which(args.gpurun) or args.gpurun)
    try:
        with tempfile.TemporaryDirectory(prefix="gpurun-check-") as scratch:
            return 0 if run(gpurun, Path(scratch)) else 1
    except PROBLEMS as error:
        print(f"check.py: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130


if __name__ == "__main__":
    sys.exit(main())
