#!/usr/bin/env python3
"""Time a distributed replay with one CPU worker and with several, on this machine.

Needs only a built `pipeline`. Each worker is pinned to cores of its own, so that a lone one cannot borrow the idle
ones. Cores share caches, memory and power, so the machine's own ceiling is measured too:
the speed-up of the same kernels in independent processes, with no broker, files or coordinator.
The exit status is 1 if the two replays' products differ, or the speed-up is below the target.
"""

import argparse
import hashlib
import json
import os
import re
import resource
import secrets
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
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
    add("--tasks", type=int, default=64, help="tasks, of one integration each")
    add("--target", type=float, default=0.8, help="the least speed-up, as a share of the workers")
    return parser.parse_args()


@contextmanager
def pinned(cores: set[int]) -> Iterator[None]:
    """Processes that are started inside inherit the cores."""
    everywhere = os.sched_getaffinity(0)
    os.sched_setaffinity(0, cores)
    try:
        yield
    finally:
        os.sched_setaffinity(0, everywhere)


def kernel_seconds(args: argparse.Namespace, cores: list[set[int]]) -> list[float]:
    """The kernels' median time for a block, in a process for each set of cores, all at once."""
    command = [args.pipeline, "bench", "--only", "kernels", "--backend", "cpu", "--json", "--repeats", "30"]
    command += ["--stations", str(args.stations), "--channels", str(CHANNELS)]
    processes = []
    for own in cores:
        with pinned(own):
            processes.append(subprocess.Popen(command, stdout=subprocess.PIPE))
    outputs = [process.communicate()[0] for process in processes]
    if any(process.returncode for process in processes):
        sys.exit("pipeline bench failed")
    return [sum(t["seconds"] for t in json.loads(output)["kernels"][0]["timings"]) for output in outputs]


def core_sets(args: argparse.Namespace) -> list[set[int]]:
    """Cores for each worker. Those that share a physical core go together, so that workers share none."""

    def place(cpu: int) -> tuple[int, int]:
        siblings = Path(f"/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list")
        return (int(re.split("[,-]", siblings.read_text())[0]) if siblings.exists() else cpu), cpu

    cpus, needed = sorted(os.sched_getaffinity(0), key=place), args.workers * args.threads
    if len(cpus) < needed:
        sys.exit(f"{args.workers} workers of {args.threads} threads need {needed} cores, and there are {len(cpus)}")
    return [set(cpus[i * args.threads : (i + 1) * args.threads]) for i in range(args.workers)]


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


def used() -> list[float]:
    """User seconds, system seconds and page faults of the children that have ended, and of theirs."""
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return [usage.ru_utime, usage.ru_stime, usage.ru_minflt + usage.ru_majflt]


def since(before: list[float]) -> list[float]:
    return [now - then for now, then in zip(used(), before, strict=True)]


def stolen_seconds() -> float:
    """The time for which a hypervisor has kept this machine's cores waiting."""
    return int(Path("/proc/stat").read_text().split()[8]) / os.sysconf("SC_CLK_TCK")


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
    processes = []
    with (config.parent / "log").open("w+") as log:
        began, before, stolen = time.monotonic(), used(), stolen_seconds()
        coordinator = subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
        try:
            assert coordinator.stderr
            for line in coordinator.stderr:
                log.write(line.decode())
                if b"queued at" in line:
                    break
            for own in cores:
                with pinned(own):
                    processes.append(subprocess.Popen(worker, env=environment, stderr=log))
            rest = coordinator.communicate(timeout=600)[1]
            seconds, coordinating, before = time.monotonic() - began, sum(since(before)[:2]), used()
            stolen = stolen_seconds() - stolen
            for process in processes:
                process.terminate()  # so that it reaps its backend, whose time then counts
            for process in processes:
                process.wait(timeout=30)
            user, system, faults = since(before)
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
        f"median {statistics.median(tasks):.2f}; {seconds - sum(tasks) / len(cores):.2f} s passed outside them\n"
        f"  workers: {user:.2f} s user, {system:.2f} s system, {faults:,.0f} page faults; "
        f"coordinator: {coordinating:.2f} s; stolen by a hypervisor: {stolen:.2f} s"
    )
    with (out / "visibilities.arrows").open("rb") as products:
        return seconds, hashlib.file_digest(products, "sha256").hexdigest()


def main() -> int:
    args = parse_arguments()
    args.pipeline = args.pipeline.resolve()
    cores = core_sets(args)
    alone, together = kernel_seconds(args, cores[:1])[0], kernel_seconds(args, cores)
    ceiling = sum(alone / seconds for seconds in together)
    print(
        f"the kernels alone take {alone * 1e3:.1f} ms, and as {len(cores)} independent processes "
        f"{min(together) * 1e3:.1f} to {max(together) * 1e3:.1f} ms: the machine's ceiling is {ceiling:.2f}"
    )
    with tempfile.TemporaryDirectory() as name:
        config = make_input(args, Path(name))
        print(f"{args.stations} stations, one subband, {CHANNELS} channels, {args.tasks * INTEGRATION_S:.0f} s of data")
        many, digest = replay(args, config, cores)
        one, reference = replay(args, config, cores[:1]) if args.workers > 1 else (many, digest)
    print(
        f"speed-up {one / many:.2f}, which is {one / many / ceiling:.0%} of the ceiling; "
        f"the products are {'the same' if digest == reference else 'DIFFERENT'}"
    )
    return int(digest != reference or one / many < args.target * args.workers)


if __name__ == "__main__":
    sys.exit(main())
