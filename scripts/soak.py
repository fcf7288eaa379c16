#!/usr/bin/env python3
"""Observe noise over loopback for a long time, with faults, and check that nothing is lost and nothing grows.

Needs only a built `pipeline`. The exit status is 1 if a sample was lost, a fault did not fire, or memory,
descriptors or goroutines grew. docs/send.md explains the figures.
"""

import argparse
import contextlib
import json
import math
import shutil
import signal
import socket
import statistics
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

HOST = "127.0.0.1"
SAMPLE_RATE_HZ = 200e6 / 1024
PACKET_SAMPLES, HEADER_BYTES, BEAMLET_BYTES = 16, 16, 64
CHANNELS = 64
BEAM_SPECTRA = 256  # in a sample of a beam
INTEGRATION_SPECTRA = 15360  # 5 s, and a whole number of steps
FAULT_KINDS = "illegal-address,trap,oom,invalid-handle,crash,hang"
START_TIMEOUT_S, STANDBY_TIMEOUT_S, DRAIN_TIMEOUT_S = 180, 30, 60
SEND_BEYOND_S = 2  # the last block reads a little past its end

# What may grow, as (fraction, amount): heaps breathe, and a worker's replacement holds a few descriptors.
ALLOWED_GROWTH = {
    "private MB": (0.1, 32),
    "workers' private MB": (0.1, 64),
    "descriptors": (0.0, 4),
    "goroutines": (0.0, 6),
}

Metrics = dict[str, float]  # by name with labels
Sample = dict[str, float]


class Failure(Exception):
    """The soak cannot go on."""


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    add = parser.add_argument
    add("pipeline", type=Path, help="the built command")
    add("--stations", type=int, default=12, help="stations")
    add("--lanes", type=int, default=4, help="sockets of a station")
    add("--beamlets", type=int, default=122, help="8-bit beamlets of a lane")
    add("--duration", type=seconds, default="300s", help="such as 90, 90s or 30m")
    add("--fault-every", type=seconds, default="10s", help="0 for no faults")
    add("--faults", default=FAULT_KINDS, help="kinds, taken in turn")
    add("--backend", default="auto", help="auto, cuda or cpu")
    add("--step-spectra", type=int, default=512, choices=[256, 512, 768], help="spectra in a block")
    add("--set", action="append", default=[], metavar="KEY=VALUE", help="passed to pipeline run; repeatable")
    add("--port", type=int, default=24000, help="the first UDP port")
    add("--dir", type=Path, help="where to make the working folder, if not in the system's temporary one")
    add("--keep", type=Path, help="a folder to copy the config, logs, report and samples to")
    add("--fail-fast", action="store_true", help="stop at the first lost sample")
    args = parser.parse_args()
    if min(args.stations, args.lanes, args.beamlets) < 1 or args.beamlets > 122 or args.lanes * args.beamlets > 512:
        parser.error("give at least 1 station, lane and beamlet, at most 122 beamlets, and at most 512 in a station")
    if args.duration < 1:
        parser.error("give a --duration of at least 1 s")
    args.pipeline = str(Path(shutil.which(args.pipeline) or args.pipeline).resolve())
    return args


def seconds(text: str) -> float:
    unit = {"s": 1, "m": 60, "h": 3600}.get(text[-1:])
    value = float(text[:-1]) * unit if unit else float(text)
    if not 0 <= value < math.inf:
        raise ValueError(text)
    return value


def spectra_seconds(spectra: int) -> float:
    return spectra * CHANNELS / SAMPLE_RATE_HZ


def config_text(args: argparse.Namespace, http_port: int) -> str:
    """Stations on a spiral, pointed near the pole, which is always up."""
    stations = []
    for i in range(args.stations):
        east, north = 150 * i * math.cos(2.4 * i), 150 * i * math.sin(2.4 * i)
        sources = ", ".join(f"udp://{HOST}:{args.port + i * args.lanes + lane}" for lane in range(args.lanes))
        stations.append(f"  - {{name: S{i:03}, enu_m: [{east:.1f}, {north:.1f}, 0], sources: [{sources}]}}\n")
    return f"""name: soak
backend: {args.backend}
input: {{bits: 8, beamlets: {args.beamlets}, nyquist_zone: 2, subbands: [0..{args.lanes * args.beamlets - 1}]}}
site: {{longitude: 6.87deg, latitude: 52.91deg, height_m: 50}}
stations:
{"".join(stations)}pointing: {{name: pole, ra: 06h00m00s, dec: +80d00m00s}}
channels: {CHANNELS}
block_duration: {math.ceil(spectra_seconds(args.step_spectra) * 1e6)}us
correlator: {{integration: {spectra_seconds(INTEGRATION_SPECTRA):.9f}s}}
beamformer:
  time_integration: {BEAM_SPECTRA}
  beams:
    - {{name: centre, ra: 06h00m00s, dec: +80d00m00s}}
    - {{name: north, ra: 06h00m00s, dec: +80d10m00s}}
    - {{name: east, ra: 06h04m00s, dec: +80d00m00s}}
    - {{name: incoherent, incoherent: true}}
http: {{listen: "{HOST}:{http_port}"}}
"""


def drills(args: argparse.Namespace) -> list[str]:
    """A fault in the middle of each period, in each lane in turn."""
    kinds, step_s = args.faults.split(","), spectra_seconds(args.step_spectra)
    count = int(args.duration / args.fault_every) if args.fault_every else 0
    steps = [int((i + 0.5) * args.fault_every / step_s) for i in range(count)]
    return [f"{kinds[i % len(kinds)]}@{step * args.lanes + i % args.lanes}" for i, step in enumerate(steps)]


def free_port() -> int:
    with socket.socket() as s:
        s.bind((HOST, 0))
        return int(s.getsockname()[1])


@contextlib.contextmanager
def started(command: list[str], log: Path) -> Iterator[subprocess.Popen[bytes]]:
    with log.open("wb") as out:
        process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=out, stderr=out, start_new_session=True)
    try:
        yield process
    finally:
        stop(process)


def stop(process: subprocess.Popen[bytes]) -> None:
    """Signals once and waits, since a second signal would cut the drain short."""
    process.terminate()
    try:
        process.wait(DRAIN_TIMEOUT_S)
    except subprocess.TimeoutExpired:
        process.kill()
        process.wait()


def scrape(port: int) -> Metrics:
    """The run's metrics, or none if it does not answer."""
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        with opener.open(f"http://{HOST}:{port}/metrics", timeout=5) as answer:
            lines = answer.read().decode().splitlines()
    except OSError:
        return {}
    pairs = (line.rpartition(" ") for line in lines if line and not line.startswith("#"))
    return {name: float(value) for name, _, value in pairs}


def total(metrics: Metrics, name: str) -> float:
    return sum(value for key, value in metrics.items() if key.partition("{")[0] == "skyledger_" + name)


def status_of(pid: int | str) -> dict[str, float]:
    """The numbers in a process's status, where sizes are in KiB; none if it has ended."""
    try:
        fields = [line.split() for line in Path(f"/proc/{pid}/status").read_text(errors="replace").splitlines()]
    except OSError:
        return {}
    return {f[0].rstrip(":"): float(f[1]) for f in fields if len(f) > 1 and f[1].isdigit()}


def private_mb(status: dict[str, float]) -> float:
    """Leaves out the shared pools, which are fixed in size and become resident as they are first used."""
    return (status.get("VmRSS", 0) - status.get("RssShmem", 0)) * 1024 / 1e6


def sample(pid: int, metrics: Metrics, elapsed: float) -> Sample:
    workers = [s for p in Path("/proc").glob("[0-9]*") if (s := status_of(p.name)).get("PPid") == pid]
    return {
        "s": elapsed,
        "resident MB": metrics.get("process_resident_memory_bytes", 0) / 1e6,
        "private MB": private_mb(status_of(pid)),
        "workers' private MB": max(map(private_mb, workers), default=0),
        "heap goal MB": metrics.get("go_memstats_next_gc_bytes", 0) / 1e6,  # garbage may fill it before a collection
        "descriptors": metrics.get("process_open_fds", 0),
        "goroutines": metrics.get("go_goroutines", 0),
        "lost": total(metrics, "samples_flagged_total") + total(metrics, "output_weight_lost_total"),
        "kernel drops": total(metrics, "kernel_drops_total"),
        "faults": total(metrics, "faults_total"),
        "margin s": total(metrics, "realtime_margin_seconds"),
        "bytes": total(metrics, "received_bytes_total"),
    }


def await_ready(run: subprocess.Popen[bytes], port: int) -> None:
    began = time.monotonic()
    answered = math.inf
    while run.poll() is None and (now := time.monotonic()) < began + START_TIMEOUT_S:
        if metrics := scrape(port):
            answered = min(answered, now)
        if total(metrics, "standby_ready") or now > answered + STANDBY_TIMEOUT_S:
            print("Ready:", *(key for key in metrics if key.startswith("skyledger_backend_info")), flush=True)
            return
        time.sleep(0.2)
    raise Failure("pipeline run did not start")


def watch(
    args: argparse.Namespace,
    run: subprocess.Popen[bytes],
    send: subprocess.Popen[bytes],
    port: int,
    samples: list[Sample],
) -> None:
    began, period, printed = time.monotonic(), min(5.0, max(0.5, args.duration / 300)), 0.0
    while run.poll() is None:
        if send.poll():
            raise Failure("pipeline send failed")
        if (elapsed := time.monotonic() - began) > args.duration + DRAIN_TIMEOUT_S:
            raise Failure("pipeline run did not end on time")
        if elapsed < args.duration and (metrics := scrape(port)):
            samples.append(s := sample(run.pid, metrics, elapsed))
            failed = args.fail_fast and s["lost"] > 0
            if failed or elapsed >= printed + args.duration / 10:
                printed = elapsed
                print(
                    ", ".join(f"{name} {round(value, 2):.10g}" for name, value in s.items() if name != "bytes"),
                    flush=True,
                )
            if failed:
                raise Failure(f"samples were lost within {elapsed:.0f} s")
        with contextlib.suppress(subprocess.TimeoutExpired):
            run.wait(period)
    if run.returncode:
        raise Failure(f"pipeline run exited with {run.returncode}")


def observe(args: argparse.Namespace, work: Path, samples: list[Sample]) -> None:
    port, config = free_port(), work / "soak.yaml"
    config.write_text(config_text(args, port))
    options = [f"--set={item}" for item in args.set] + [f"--inject={drill}" for drill in drills(args)]
    observing = [args.pipeline, "run", str(config), f"--out={work / 'out'}", f"--duration={args.duration}s", *options]
    sending = [args.pipeline, "send", str(config), "--noise", "--now", f"--duration={args.duration + SEND_BEYOND_S}s"]
    with started(observing, work / "run.log") as run:
        await_ready(run, port)
        with started(sending, work / "send.log") as send:
            try:
                watch(args, run, send, port, samples)
            finally:
                stop(run)  # before the sender, whose silence would count as loss


def judge_ledger(args: argparse.Namespace, work: Path) -> Iterator[str]:
    """Prints what the ledger says, and yields what is wrong."""
    done = subprocess.run([args.pipeline, "report", str(work / "out"), "--json"], capture_output=True, text=True)
    if done.returncode:
        yield f"there is no report: {done.stderr.strip()}"
        return
    (work / "report.json").write_text(done.stdout)
    report = json.loads(done.stdout)
    expected = sum(station["expected"] for station in report["stations"])
    lost = sum((Counter(station["flagged"]) for station in report["stations"]), Counter())
    lost.update({f"output {name}": n for product in report["products"] for name, n in product["output"].items() if n})
    odd = sum((Counter(station["packets"]) for station in report["stations"]), Counter())
    covered_s = expected / (args.stations * args.lanes * args.beamlets * SAMPLE_RATE_HZ)
    print(f"Samples: {expected} in {covered_s:.2f} s; lost: {dict(lost) or 0}; odd packets: {dict(odd) or 0}")
    print(f"Blocks: {report['blocks']}")
    print(f"Events: {dict(Counter(event['kind'] for event in report['events']))}")
    print(f"Output: {sum(f.stat().st_size for f in (work / 'out').rglob('*') if f.is_file()) / 1e9:.3f} GB")
    print(f"Faults: {len(report['faults'])}")
    for name in sorted({fault["name"] for fault in report["faults"]}):
        outages = [fault["outage_s"] for fault in report["faults"] if fault["name"] == name]
        print(f"  {len(outages)} {name}: outage median {statistics.median(outages):.3f} s, most {max(outages):.3f} s")
    fired, planned = sum(fault["injected"] for fault in report["faults"]), len(drills(args))
    if lost:
        yield f"samples were lost: {dict(lost)}"
    if not report["complete"] or covered_s < args.duration - 0.01:
        yield "the ledger does not cover the whole duration"
    elif fired < planned:
        yield f"only {fired} of {planned} faults fired"


def judge_samples(samples: list[Sample]) -> Iterator[str]:
    """Leaves the first fifth to warm up. Medians pass over a worker's replacement."""
    fifth = len(samples) // 5
    if fifth == 0:
        yield "there are too few samples of the metrics to judge growth"
        return
    first, last = samples[fifth], samples[-1]
    print(
        f"Received: {(last['bytes'] - first['bytes']) * 8e-9 / (last['s'] - first['s']):.4g} Gb/s; "
        f"kernel drops: {last['kernel drops']:.0f}; least margin: {min(s['margin s'] for s in samples):.2f} s"
    )
    for name in ["resident MB", "heap goal MB", *ALLOWED_GROWTH]:
        values = [s[name] for s in samples[fifth : 2 * fifth]]
        early = max(values) if name.endswith("MB") else statistics.median(values)  # garbage grows until it is collected
        late = statistics.median(s[name] for s in samples[-fifth:])
        print(f"  {name}: first {early:.0f}, last {late:.0f}, most {max(s[name] for s in samples):.0f}")
        fraction, amount = ALLOWED_GROWTH.get(name, (0, math.inf))
        if late > early * (1 + fraction) + amount:
            yield f"{name} grew from {early:.0f} to {late:.0f}"


def print_log(path: Path, lines: int) -> None:
    if path.exists():
        text = path.read_text(errors="replace").splitlines()
        shown = text if len(text) <= 2 * lines else [*text[:lines], "...", *text[-lines:]]
        print(*(f"{path.name}: {line[:300]}" for line in shown), sep="\n")


def main() -> int:
    args = parse_arguments()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    packets = args.stations * args.lanes * SAMPLE_RATE_HZ / PACKET_SAMPLES
    print(
        f"Input: {args.stations} stations x {args.lanes} lanes x {args.beamlets} beamlets, {packets:.0f} packets/s, "
        f"{packets * (HEADER_BYTES + args.beamlets * BEAMLET_BYTES) * 8e-9:.4g} Gb/s, for {args.duration:g} s with "
        f"{len(drills(args))} faults",
        flush=True,
    )
    problems: list[str] = []
    samples: list[Sample] = []
    with tempfile.TemporaryDirectory(prefix="soak-", dir=args.dir) as folder:
        work = Path(folder)
        try:
            observe(args, work, samples)
        except (Failure, OSError, KeyboardInterrupt) as error:
            problems.append(str(error) or "interrupted")
        if (work / "out").exists():
            problems += [*judge_ledger(args, work), *judge_samples(samples)]
        print_log(work / "send.log", 3)
        if problems:
            print_log(work / "run.log", 10)
        if args.keep:
            (work / "samples.json").write_text(json.dumps(samples))
            shutil.copytree(work, args.keep, ignore=shutil.ignore_patterns("out"), dirs_exist_ok=True)
    print("FAILED: " + "; ".join(problems) if problems else "PASSED")
    return 1 if problems else 0


if __name__ == "__main__":
    sys.exit(main())
