#!/usr/bin/env python3
"""Time Skyledger beside cuBLAS and cuFFT on one card, and print Markdown tables.

Needs a built `pipeline`, an NVIDIA card with 24 GB or more, PyTorch 2.8 or newer, CuPy and scipy.
benchmark_cpu.py prints the CPU's table alone, and needs no card.
A measurement that fails is reported and the others go on; the exit status is then 1.
"""

import argparse
import json
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import cupy
import torch

SPECTRA = 3072
TAPS = 16
REPEATS = 20
CORRELATOR_SHAPES = [(48, 2048), (64, 2048), (96, 1024), (256, 512), (576, 480)]  # stations, channels in all
# Stations, beams, batch (channels in all × 2 polarisations) and spectra.
BEAM_SHAPES = [(48, 128, 256, 4096), (64, 512, 256, 4096), (256, 1024, 128, 2048)]
BEAM_AVERAGE = 16
FILTER_STATIONS, FILTER_ALL_CHANNELS, FILTER_SPECTRA = 64, 2048, 1024

# A thread follows one position of the FFT's input through RUN spectra, with its window in registers, so that it
# reads each sample once. in is [stream][spectrum + TAPS - 1][position], and out is [stream][spectrum][position].
FIR_RUN, FIR_THREADS = 256, 256
FIR_SOURCE = r"""
extern "C" __global__ void fir(const char2* __restrict__ in, const float* __restrict__ weights,
                               float2* __restrict__ out) {
    const long long thread = (long long)blockIdx.x * blockDim.x + threadIdx.x;
    const int position = thread % CHANNELS;
    const int first = thread / CHANNELS % (SPECTRA / RUN) * RUN;
    const long long stream = thread / CHANNELS / (SPECTRA / RUN);
    in += (stream * (SPECTRA + TAPS - 1) + first) * CHANNELS + position;
    out += (stream * SPECTRA + first) * CHANNELS + position;

    float h[TAPS], re[TAPS], im[TAPS];
#pragma unroll
    for (int t = 0; t < TAPS; t++) h[t] = weights[t * CHANNELS + position];
#pragma unroll
    for (int t = 0; t < TAPS - 1; t++) {
        const char2 x = in[t * CHANNELS];
        re[t] = x.x;
        im[t] = x.y;
    }
    for (int m = 0; m < RUN; m += TAPS) {
#pragma unroll
        for (int i = 0; i < TAPS; i++) {
            const char2 x = in[(m + i + TAPS - 1) * CHANNELS];
            re[(i + TAPS - 1) % TAPS] = x.x;
            im[(i + TAPS - 1) % TAPS] = x.y;
            float2 sum = make_float2(0.f, 0.f);
#pragma unroll
            for (int t = 0; t < TAPS; t++) {
                sum.x += h[t] * re[(i + t) % TAPS];
                sum.y += h[t] * im[(i + t) % TAPS];
            }
            out[(m + i) * CHANNELS] = sum;
        }
    }
}
"""


def median_seconds(work: Callable[[], object]) -> float:
    """Time work by events on the default stream, which PyTorch and CuPy share."""
    for _ in range(3):
        work()
    events = [(torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)) for _ in range(REPEATS)]
    for before, after in events:
        before.record()
        work()
        after.record()
    torch.cuda.synchronize()
    return float(statistics.median(before.elapsed_time(after) for before, after in events)) / 1e3


def check(got: Any, want: Any, tolerance: float) -> None:
    error = float(torch.linalg.vector_norm(got - want) / torch.linalg.vector_norm(want))
    if not error < tolerance:
        raise ValueError(f"the baseline is off by {error:.2g} of the float64 result")


def cublas_tops(stations: int, channels: int) -> float:
    """One batched product, with real and imaginary parts as rows, and without their final combination."""
    inputs = 2 * stations
    x = torch.randn(channels, 2 * inputs, SPECTRA, device="cuda", dtype=torch.float16)

    def product() -> Any:
        return torch.bmm(x, x.transpose(1, 2), out_dtype=torch.float32)

    last = x[-1].double()
    check(product()[-1].double(), last @ last.T, 1e-4)  # tensor cores round their float32 sums towards zero
    return 8 * inputs * (inputs + 1) / 2 * SPECTRA * channels / median_seconds(product) / 1e12


def cublas_beam_tops(stations: int, beams: int, batch: int, spectra: int) -> float:
    """One real batched product with fp16 out and no detection, in the better of its two layouts."""
    weights = torch.randn(batch, 2 * beams, 2 * stations, device="cuda", dtype=torch.float16)

    def seconds(x: Any) -> float:
        want = weights[-1].double() @ x[-1].double()
        check(torch.bmm(weights, x)[-1].double(), want, 1e-3)  # each result is rounded to fp16, by at most 2^-11
        return median_seconds(lambda: torch.bmm(weights, x))

    x = torch.randn(batch, 2 * stations, spectra, device="cuda", dtype=torch.float16)
    best = min(seconds(x), seconds(x.transpose(1, 2).contiguous().transpose(1, 2)))
    return 8 * stations * beams * batch * spectra / best / 1e12


def cufft_gsamples(channels: int) -> float:
    """A FIR kernel from complex int8 to complex64, and then cuFFT."""
    streams, spectra = 2 * FILTER_STATIONS * FILTER_ALL_CHANNELS // channels, FILTER_SPECTRA
    sizes = {"CHANNELS": channels, "SPECTRA": spectra, "TAPS": TAPS, "RUN": FIR_RUN}
    fir = cupy.RawKernel("".join(f"#define {name} {size}\n" for name, size in sizes.items()) + FIR_SOURCE, "fir")
    x = torch.randint(-127, 128, (streams, spectra + TAPS - 1, channels, 2), device="cuda", dtype=torch.int8)
    weights = torch.randn(TAPS, channels, device="cuda")
    filtered = torch.empty(streams, spectra, channels, device="cuda", dtype=torch.complex64)
    pointers = tuple(cupy.uint64(tensor.data_ptr()) for tensor in (x, weights, filtered))

    def filter_bank() -> Any:
        fir((filtered.numel() // FIR_RUN // FIR_THREADS,), (FIR_THREADS,), pointers)
        return torch.fft.fft(filtered)

    last = torch.view_as_complex(x[-1].double())
    folded = sum(last[tap : tap + spectra] * weights[tap].double() for tap in range(TAPS))
    check(filter_bank()[-1].to(torch.complex128), torch.fft.fft(folded), 1e-5)  # float32 throughout
    return streams * spectra * channels / median_seconds(filter_bank) / 1e9


class Benchmark:
    def __init__(self, pipeline: str, repeats: int) -> None:
        self.pipeline, self.repeats, self.failed = pipeline, repeats, False

    def attempt(self, measure: Callable[..., Any], *args: Any, **flags: Any) -> Any:
        """Return what measure does, or None if it fails."""
        try:
            return measure(*args, **flags)
        except Exception as error:
            print(f"failed: {measure.__name__} {args} {flags}: {error}", file=sys.stderr, flush=True)
            self.failed = True
            return None
        finally:
            torch.cuda.empty_cache()

    def bench(self, only: str, **flags: int) -> Any:
        command = [self.pipeline, "bench", "--json", "--backend=cuda", f"--only={only}", f"--repeats={self.repeats}"]
        command += [f"--{name}={value}" for name, value in flags.items()]
        done = subprocess.run(command, capture_output=True, text=True, timeout=120, check=False)
        if done.returncode != 0:
            raise RuntimeError(done.stderr.strip())
        return json.loads(done.stdout)[only][0]

    def kernel_rate(self, kernel: str, **flags: int) -> float:
        return float(next(t["rate"] for t in self.bench("kernels", **flags)["timings"] if t["kernel"] == kernel))

    def correlator(self) -> None:
        heading(
            f"Correlator, in TOPS of useful work: 2 polarisations, {SPECTRA} spectra, fp16 in and fp32 sums. "
            "Skyledger runs whole subbands of 64 channels, so 512 in place of 480.",
            ["Stations × channels", "Skyledger", "cuBLAS fp16", "Ratio"],
        )
        for stations, channels in CORRELATOR_SHAPES:
            shape = {"stations": stations, "channels": 64, "subbands": -(-channels // 64), "spectra": SPECTRA}
            ours = self.attempt(self.kernel_rate, "correlate", **shape)
            compare(f"{stations} × {channels}", ours, self.attempt(cublas_tops, stations, channels))

    def filterbank(self) -> None:
        heading(
            f"Filter bank, in Gsample/s: {TAPS} taps, complex int8 in, {FILTER_STATIONS} stations, "
            f"{FILTER_ALL_CHANNELS} channels in all, {FILTER_SPECTRA} spectra.",
            ["Channels", "Skyledger", "FIR kernel + cuFFT", "Ratio"],
        )
        for channels in (64, 256, 1024):
            shape = {"stations": FILTER_STATIONS, "channels": channels, "subbands": FILTER_ALL_CHANNELS // channels}
            ours = self.attempt(self.kernel_rate, "filter_bank", spectra=FILTER_SPECTRA, **shape)
            compare(str(channels), ours, self.attempt(cufft_gsamples, channels))

    def beamformer(self) -> None:
        heading(
            f"Beamformer, in TOPS: Skyledger makes Stokes I averaged over {BEAM_AVERAGE} spectra, and cuBLAS only the "
            "product, with fp16 out. A batch is channels × polarisations.",
            ["Stations × beams × batch × spectra", "Skyledger", "cuBLAS fp16", "Ratio"],
        )
        for stations, beams, batch, spectra in BEAM_SHAPES:
            shape = {"stations": stations, "channels": 64, "subbands": batch // (2 * 64), "spectra": spectra}
            ours = self.attempt(self.kernel_rate, "beamform", beams=beams, average=BEAM_AVERAGE, **shape)
            theirs = self.attempt(cublas_beam_tops, stations, beams, batch, spectra)
            compare(f"{stations} × {beams} × {batch} × {spectra}", ours, theirs)

    def whole(self) -> None:
        heading("Whole pipeline: 8 bit, 64 channels.", ["Stations × subbands", "Input GB/s", "× real time"])
        includes = ""
        for stations in (12, 48):
            run = self.attempt(self.bench, "pipeline", stations=stations)
            if run is None:
                row([str(stations), "failed", "failed"])
                continue
            row([f"{stations} × {run['subbands']}", f"{run['input_gb_per_s']:.1f}", f"{run['times_real_time']:.2f}"])
            includes = f"\nTimed {run['includes']}"
        print(includes)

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


def compare(name: str, ours: float | None, theirs: float | None) -> None:
    rates = ["failed" if rate is None else f"{rate:.0f}" for rate in (ours, theirs)]
    row([name, *rates, f"{ours / theirs:.2f}" if ours and theirs else "-"])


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
    print(f"Medians of {args.repeats} timings for Skyledger's kernels, and of {REPEATS} for the baselines.")
    for name in args.only or parts:
        parts[name](benchmark)
    print(f"took {time.monotonic() - began:.0f} s", file=sys.stderr)
    return int(benchmark.failed)


if __name__ == "__main__":
    sys.exit(main())
