#!/usr/bin/env python3
"""Time a distributed replay with one CPU worker and with several, on this machine.

Needs only a built `pipeline`. Each worker is pinned to cores of its own, so that a lone one cannot borrow the idle
ones. The exit status is 1 if the two replays' products differ, or the speed-up is below the target.
"""

import argparse
import hashlib
import os
import re
import resource
import secrets
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

CHANNELS = 16
INTEGRATION_S = 0.98304  # 12,000 spectra


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    add = parser.add_argument
    add("pipeline", type=Path, help="the built command")
    add("--workers", type=int, default=8, help="workers")
    add("--threads", type=int, default=2, help="threads, and cores, of each")
    add("--stations", type=int, default=96, help="stations, which all read one recording of one subband")
    add("--tasks", type=int, default=80, help="tasks, of one integration each")
    add("--target", type=float, default=0.8, help="the least speed-up, as a share of the workers")
    return parser.parse_args()


def core_sets(workers: int, threads: int) -> list[set[int]]:
    """Cores for each worker. Those that share a physical core go together, so that workers share none."""

    def place(cpu: int) -> tuple[int, int]:
        siblings = Path(f"/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list")
        return (int(re.split("[,-]", siblings.read_text())[0]) if siblings.exists() else cpu), cpu

    cpus = sorted(os.sched_getaffinity(0), key=place)
    if len(cpus) < workers * threads:
        sys.exit(f"{workers} workers of {threads} threads need {workers * threads} cores, and there are {len(cpus)}")
    return [set(cpus[i * threads : (i + 1) * threads]) for i in range(workers)]


def make_input(args: argparse.Namespace, folder: Path) -> Path:
    common = (
        f"start: 2025-01-15T00:00:00Z\nduration: {args.tasks * INTEGRATION_S:.5f}s\nbackend: cpu\nstandby: false\n"
        f"input: {{clock_mhz: 200, bits: 8, nyquist_zone: 2, subbands: [250]}}\nchannels: {CHANNELS}\n"
        f"correlator: {{integration: {INTEGRATION_S}s}}\nstations:\n"
    )
    stations = [f"  - {{name: S{i}, sources: [noise{i}.raw]}}\n" for i in range(args.stations)]
    (folder / "one.yaml").write_text(common + stations[0])
    (folder / "all.yaml").write_text(common + "".join(stations))
    subprocess.run([args.pipeline, "simulate", folder / "one.yaml"], check=True, capture_output=True)
    for i in range(1, args.stations):
        os.link(folder / "noise0.raw", folder / f"noise{i}.raw")
    return folder / "all.yaml"


def children_seconds() -> float:
    """The processor time of the children that have ended."""
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def replay(args: argparse.Namespace, config: Path, cores: list[set[int]]) -> tuple[float, str]:
    """The seconds from starting the coordinator and its workers to its exit, and a digest of the products."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    out = config.with_name(f"out{len(cores)}")
    environment = {**os.environ, "SKYLEDGER_NATS_TOKEN": secrets.token_hex(16)}
    command = [args.pipeline, "replay", config, "--out", out, "--distribute", "--nats-listen", address]
    command += ["--task-duration", f"{INTEGRATION_S}s"]
    worker = [args.pipeline, "worker", "--nats", address, "--write", config.parent]
    worker += ["--backend", "cpu", "--threads", str(args.threads)]
    everywhere, processes = os.sched_getaffinity(0), []
    with (config.parent / "log").open("w+") as log:
        began, before = time.monotonic(), children_seconds()
        coordinator = subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
        try:
            assert coordinator.stderr
            for line in coordinator.stderr:
                log.write(line.decode())
                if b"queued at" in line:
                    break
            for own in cores:
                os.sched_setaffinity(0, own)  # which the worker inherits
                processes.append(subprocess.Popen(worker, env=environment, stderr=log))
            os.sched_setaffinity(0, everywhere)
            rest = coordinator.communicate(timeout=600)[1]
            seconds, coordinating = time.monotonic() - began, children_seconds() - before
        finally:
            for process in [coordinator, *processes]:
                process.kill()
                process.wait()
        log.seek(0)
        text = log.read()
    if coordinator.returncode:
        sys.exit(text + rest.decode())
    tasks = sorted(float(s) for s in re.findall(r"is done, in ([\d.]+) s", text))
    print(
        f"{len(cores)} x {args.threads} threads: {seconds:.2f} s; tasks took {tasks[0]:.2f} to {tasks[-1]:.2f} s, "
        f"median {tasks[len(tasks) // 2]:.2f}; the coordinator used {coordinating:.2f} s of processor time"
    )
    with (out / "visibilities.arrows").open("rb") as products:
        return seconds, hashlib.file_digest(products, "sha256").hexdigest()


def main() -> int:
    args = parse_arguments()
    args.pipeline = args.pipeline.resolve()
    cores = core_sets(args.workers, args.threads)
    with tempfile.TemporaryDirectory() as name:
        config = make_input(args, Path(name))
        print(f"{args.stations} stations, one subband, {CHANNELS} channels, {args.tasks * INTEGRATION_S:.0f} s of data")
        many, digest = replay(args, config, cores)
        one, reference = replay(args, config, cores[:1]) if args.workers > 1 else (many, digest)
    print(f"speed-up {one / many:.2f}; the products are {'the same' if digest == reference else 'DIFFERENT'}")
    return int(digest != reference or one / many < args.target * args.workers)


if __name__ == "__main__":
    sys.exit(main())
