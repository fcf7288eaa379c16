#!/usr/bin/env python3
"""Time Skyledger beside cuBLAS and cuFFT on one card, and print Markdown tables.

Needs a built `pipeline`, an NVIDIA card with 24 GB or more, PyTorch 2.8 or newer, CuPy and scipy. The whole
pipeline's table needs a card of 80 GB and 110 GiB of memory, and TMPDIR should be in memory too.
benchmark_cpu.py prints the CPU's table alone, and needs no card.
A measurement that fails is reported and the others go on; the exit status is then 1.
"""

import argparse
import json
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import benchmark_baselines as baselines
import torch
from benchmark_baselines import SPECTRA, TAPS

# Stations, and subbands of 64 channels.
CORRELATOR_SHAPES = [(47, 32), (48, 32), (64, 32), (76, 16), (96, 16), (130, 8), (256, 8), (576, 8)]
FILTER_SHAPES = [(16, 8), (64, 8), (256, 8), (1024, 8), (4096, 8), (64, 4), (64, 16)]  # channels, bits
FILTER_STATION_CHANNELS, FILTER_SPECTRA = 64 * 2048, 1024
# Stations, beams, batch (channels in all × 2 polarisations) and spectra.
BEAM_SHAPES = [(48, 128, 256, 4096), (64, 512, 256, 4096), (256, 1024, 128, 2048)]
BEAM_AVERAGE = 16

LOFAR = "--stations=76 --subbands=488 --delays"
WHOLE_RUNS = [
    ("76 × 488", f"{LOFAR} --duration=3s,30s"),
    ("76 × 488, with 127 beams from 48", f"{LOFAR} --duration=10s --beams=127 --beam-stations=48"),
    ("76 × 488, with spectral kurtosis", f"{LOFAR} --duration=30s --rfi"),
    ("76 × 488, with a real fault", f"{LOFAR} --duration=30s --inject=illegal-address@41"),
    ("48 × 122, files to files", "--stations=48 --subbands=122 --delays --duration=4s --files"),
]


class Benchmark:
    def __init__(self, pipeline: str, repeats: int) -> None:
        self.pipeline, self.repeats, self.failed = pipeline, repeats, False
        self.bandwidth, self.operations = baselines.limits()

    def attempt(self, measure: Callable[..., Any], *args: Any, **flags: Any) -> Any:
        """Return what measure does, or None if it fails."""
        torch.cuda.empty_cache()
        try:
            return measure(*args, **flags)
        except Exception as error:
            print(f"failed: {measure.__name__} {args} {flags}: {error}", file=sys.stderr, flush=True)
            self.failed = True
            return None

    def bench(self, only: str, flags: list[str]) -> Any:
        command = [self.pipeline, "bench", "--json", "--backend=cuda", f"--only={only}", f"--repeats={self.repeats}"]
        done = subprocess.run(command + flags, capture_output=True, text=True, timeout=300, check=False)
        if done.returncode != 0:
            raise RuntimeError(done.stderr.strip())
        return json.loads(done.stdout)[only]

    def kernel_rate(self, kernel: str, **flags: int) -> float:
        run = self.bench("kernels", ["--delays", *(f"--{name}={value}" for name, value in flags.items())])[0]
        return float(next(t["rate"] for t in run["timings"] if t["kernel"] == kernel))

    def tops_limit(self, operations: float, moved_bytes: float) -> float:
        return min(self.operations, operations / moved_bytes * self.bandwidth) / 1e12

    def correlator(self) -> None:
        heading(
            f"Correlator, in TOPS of useful work: 2 polarisations, {SPECTRA} spectra, fp16 in and fp32 sums.",
            ["Stations × channels", "Skyledger", "cuBLAS fp16", "Ratio", "Of the limit"],
        )
        for stations, subbands in CORRELATOR_SHAPES:
            shape = {"stations": stations, "channels": 64, "subbands": subbands, "spectra": SPECTRA}
            ours = self.attempt(self.kernel_rate, "correlate", **shape)
            theirs = self.attempt(baselines.cublas_tops, stations, 64 * subbands)
            inputs = 2 * stations
            limit = self.tops_limit(4 * inputs * (inputs + 1) * SPECTRA, 4 * inputs * (SPECTRA + inputs + 2))
            compare(f"{stations} × {64 * subbands}", ours, theirs, limit)

    def filterbank(self) -> None:
        heading(
            f"Filter bank, in Gsample/s: {TAPS} taps and {FILTER_SPECTRA} spectra. Skyledger also removes delays, "
            "masks and transposes. The baseline always takes 8 bits.",
            ["Channels", "Skyledger", "FIR kernel + cuFFT", "Ratio", "Of the limit"],
        )
        for channels, bits in FILTER_SHAPES:
            stations = min(64, FILTER_STATION_CHANNELS // channels)
            subbands = FILTER_STATION_CHANNELS // (stations * channels)
            shape = {"stations": stations, "channels": channels, "subbands": subbands, "bits": bits}
            ours = self.attempt(self.kernel_rate, "filter_bank", spectra=FILTER_SPECTRA, **shape)
            theirs = self.attempt(baselines.cufft_gsamples, channels, 2 * stations * subbands, FILTER_SPECTRA)
            compare(f"{channels}, {bits} bit", ours, theirs, self.bandwidth / (bits / 4 + 4) / 1e9)

    def beamformer(self) -> None:
        heading(
            f"Beamformer, in TOPS: Skyledger makes Stokes I averaged over {BEAM_AVERAGE} spectra, and cuBLAS only the "
            "product, with fp16 out. A batch is channels × polarisations.",
            ["Stations × beams × batch × spectra", "Skyledger", "cuBLAS fp16", "Ratio", "Of the limit"],
        )
        for stations, beams, batch, spectra in BEAM_SHAPES:
            shape = {"stations": stations, "channels": 64, "subbands": batch // (2 * 64), "spectra": spectra}
            ours = self.attempt(self.kernel_rate, "beamform", beams=beams, average=BEAM_AVERAGE, **shape)
            theirs = self.attempt(baselines.cublas_beam_tops, stations, beams, batch, spectra)
            limit = self.tops_limit(16 * stations * beams, 8 * stations + 4 * beams / BEAM_AVERAGE)
            compare(f"{stations} × {beams} × {batch} × {spectra}", ours, theirs, limit)

    def whole(self) -> None:
        link, notes = baselines.link_bytes_per_second() / 1e9, []
        heading(
            f"Whole pipeline: 8 bit, 64 channels, 1 s integrations, delays tracked. The link uploads {link:.1f} GB/s.",
            ["Stations × subbands", "Data s", "Wall s", "Input GB/s", "× real time", "Of the link", "Peak GiB"],
        )
        for name, flags in WHOLE_RUNS:
            for run in self.attempt(self.bench, "pipeline", flags.split()) or []:
                rate = run["input_gb_per_s"]
                figures = [f"{run[key]:.2f}" for key in ("data_seconds", "seconds")] + [f"{rate:.1f}"]
                figures += [f"{run['times_real_time']:.2f}", f"{rate / link:.0%}"]
                row([name, *figures, f"{run['peak_memory_bytes'] / 2**30:.1f}"])
                print(json.dumps(run), file=sys.stderr)
                if cost := run.get("faults"):
                    notes.append(
                        f"The fault cost an outage of {cost['outage_s']:.2f} s, {cost['delay_s']:.2f} s of delay, "
                        f"{cost['blocks_retried']} retried blocks and {cost['samples_lost']} samples."
                    )
        print("\nUnless files are named, packets with headers come from memory, and go through ingest, the worker,")
        print("download and the ledger into a sink that discards.", *notes, sep="\n")

    def cpu(self) -> None:
        """In a process of its own, since it confines itself to one core."""
        sys.stdout.flush()
        script = Path(__file__).with_name("benchmark_cpu.py")
        self.attempt(subprocess.check_call, [sys.executable, script, self.pipeline])


def row(cells: list[str]) -> None:
    print("| " + " | ".join(cells) + " |", flush=True)


def heading(caption: str, columns: list[str]) -> None:
    print(f"\n{caption}\n")
    row(columns)
    row(["---"] * len(columns))


def compare(name: str, ours: float | None, theirs: float | None, limit: float) -> None:
    rates = ["failed" if rate is None else f"{rate:.0f}" for rate in (ours, theirs)]
    row([name, *rates, f"{ours / theirs:.2f}" if ours and theirs else "-", f"{(ours or 0) / limit:.0%}"])


def main() -> int:
    parts = {
        "correlator": Benchmark.correlator,
        "filterbank": Benchmark.filterbank,
        "beamformer": Benchmark.beamformer,
        "pipeline": Benchmark.whole,
        "cpu": Benchmark.cpu,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pipeline", help="the path of the pipeline command")
    parser.add_argument("--only", action="append", choices=list(parts), help="run this table; repeatable")
    parser.add_argument("--repeats", type=int, default=9, help="timings of each of Skyledger's kernels (default 9)")
    args = parser.parse_args()

    began, benchmark = time.monotonic(), Benchmark(args.pipeline, args.repeats)
    print(f"{torch.cuda.get_device_name()}; PyTorch {torch.__version__}, CUDA {torch.version.cuda}.")
    print(f"Medians of {args.repeats} timings for Skyledger's kernels, and of {baselines.REPEATS} for the baselines.")
    print(
        f"The limit is the lower of what a copy ({benchmark.bandwidth / 1e12:.2f} TB/s) and a large fp16 product "
        f"({benchmark.operations / 1e12:.0f} TFLOPS) allow."
    )
    for name in args.only or parts:
        parts[name](benchmark)
    print(f"took {time.monotonic() - began:.0f} s", file=sys.stderr)
    return int(benchmark.failed)


if __name__ == "__main__":
    sys.exit(main())
