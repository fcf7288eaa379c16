#!/usr/bin/env python3
"""Time Skyledger's CPU backend beside OpenBLAS and scipy.fft on the same cores, and print a Markdown table.

Needs Linux, a built `pipeline`, numpy and scipy. With OPENBLAS_VERBOSE=2, OpenBLAS names the kernels it chose.
Each figure is the best of its timings, and the two sides of a row take turns, so that a busy machine disturbs
them less. A measurement that fails ends the run with status 1.
"""

import argparse
import json
import math
import os
import subprocess
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy
import scipy.fft
from numpy.lib.stride_tricks import sliding_window_view
from scipy.linalg.blas import cherk, sgemm

TAPS = 16
TIMINGS = 5  # in each turn
TOLERANCE = 1e-5  # float32 throughout, on both sides
# Stations, channels and spectra.
CORRELATOR_SHAPES = [(48, 64, 768), (256, 64, 384), (47, 64, 768), (76, 64, 768), (130, 64, 384)]
FILTER_SHAPES = [(64, 8), (256, 8), (1024, 8), (16, 8), (4096, 8), (64, 4), (64, 16)]  # channels, bits
FILTER_STATIONS, FILTER_SAMPLES = 2, 1 << 18
REPLAY = {"stations": 48, "channels": 64}
REPLAY_SPECTRA = 768  # about one block of a replay
SAMPLE_RATE_HZ = 200e6 / 1024


def best_seconds(work: Callable[[], object]) -> float:
    times = []
    for _ in range(TIMINGS):
        began = time.perf_counter()
        work()
        times.append(time.perf_counter() - began)
    return min(times)


def check(got: Any, want: Any) -> None:
    error = float(np.linalg.norm(got - want) / np.linalg.norm(want))
    if not error < TOLERANCE:
        raise ValueError(f"the baseline is off by {error:.2g} of the float64 result")


def peak_flops() -> float:
    """A large float32 matrix product, which keeps the multipliers nearly full, stands for the cores' limit."""
    size = 1536
    a, b, out = (np.asfortranarray(x) for x in np.random.default_rng(1).standard_normal((3, size, size), np.float32))
    return 2 * size**3 / best_seconds(lambda: sgemm(1, a, b, c=out, overwrite_c=1))


def cherk_seconds(stations: int, channels: int, spectra: int) -> float:
    """The same data for every channel, so that it stays in the cache, in the layout that OpenBLAS does fastest."""
    x = np.random.default_rng(1).standard_normal((2 * stations, 2 * spectra), np.float32).view(np.complex64)
    want = x.astype(np.complex128) @ x.conj().T
    out = np.zeros(want.shape, np.complex64, order="F")
    layouts = {0: np.asfortranarray(x), 2: np.asfortranarray(x.conj().T)}

    def product(trans: int, lower: int, times: int) -> None:
        for _ in range(times):
            cherk(1, layouts[trans], c=out, trans=trans, lower=lower, overwrite_c=1)

    choices = [(trans, lower) for trans in layouts for lower in (0, 1)]
    trans, lower = min(choices, key=lambda choice: best_seconds(lambda: product(choice[0], choice[1], 1)))
    seconds = best_seconds(lambda: product(trans, lower, channels))
    triangle = np.tril if lower else np.triu
    check(triangle(out), triangle(want))
    return seconds


def filter_operations(channels: int) -> float:
    """For one complex sample: the FIR, and the usual count of an FFT."""
    return 4 * TAPS + 5 * math.log2(channels)


def numpy_filter_seconds(channels: int, bits: int) -> float:
    """One input: integers to float32, the FIR as one einsum, and scipy's FFT in place.

    It works in pieces that stay in the cache. It is spared the split of polarisations, the unpacking of nibbles
    and the transpose, all of which Skyledger's time includes.
    """
    random, spectra, piece = np.random.default_rng(1), FILTER_SAMPLES // channels, max((1 << 15) // channels, TAPS)
    limit, kind = 1 << (bits - 1), np.int16 if bits == 16 else np.int8
    x = random.integers(-limit, limit, (spectra + TAPS - 1, 2 * channels)).astype(kind)
    weights = random.standard_normal((TAPS, channels), np.float32).repeat(2, axis=1)

    def filter_bank() -> Any:
        for first in range(0, spectra, piece):
            windows = sliding_window_view(x[first : first + piece + TAPS - 1].astype(np.float32), TAPS, axis=0)
            folded = np.einsum("sct,tc->sc", windows, weights).view(np.complex64)
            last = scipy.fft.fft(folded, overwrite_x=True, workers=len(os.sched_getaffinity(0)))
        return last

    want = (x[-TAPS:] * weights.astype(np.float64)).sum(axis=0)
    check(filter_bank()[-1], np.fft.fft(want.view(np.complex128)))
    return best_seconds(filter_bank)


class Benchmark:
    def __init__(self, pipeline: str, turns: int) -> None:
        self.pipeline, self.turns = pipeline, turns
        self.peak = max(peak_flops() for _ in range(turns))

    def bench(self, only: str, **flags: object) -> Any:
        """Run `pipeline bench`, which checks its own results."""
        command = [self.pipeline, "bench", "--json", "--backend=cpu", f"--only={only}", f"--repeats={TIMINGS}"]
        command += [f"--{name}={value}" for name, value in flags.items()]
        done = subprocess.run(command, stdout=subprocess.PIPE, text=True, timeout=600, check=True)
        return json.loads(done.stdout)[only][0]

    def kernels(self, **flags: object) -> dict[str, float]:
        return {t["kernel"]: t["fastest_seconds"] for t in self.bench("kernels", **flags)["timings"]}

    def compare(self, name: str, work: float, operations: float, turn: Callable[[], tuple[float, float]]) -> None:
        """Print the rates at which Skyledger and its baseline do some work, from the seconds that each takes."""
        ours, theirs = np.min([turn() for _ in range(self.turns)], axis=0)
        share = operations / ours / self.peak
        print(f"| {name} | {work / ours:.1f} | {work / theirs:.1f} | {theirs / ours:.2f} | {share:.2f} |", flush=True)

    def correlator(self, stations: int, channels: int, spectra: int) -> None:
        def turn() -> tuple[float, float]:
            ours = self.kernels(stations=stations, channels=channels, spectra=spectra)["correlate"]
            return ours, cherk_seconds(stations, channels, spectra)

        work = 8 * stations * (2 * stations + 1) * channels * spectra / 1e9
        name = f"Correlator, {stations} stations × {channels} channels, GFLOP/s, against cherk"
        self.compare(name, work, work * 1e9, turn)

    def filter_bank(self, channels: int, bits: int) -> None:
        def turn() -> tuple[float, float]:
            ours = self.kernels(
                stations=FILTER_STATIONS, channels=channels, bits=bits, spectra=FILTER_SAMPLES // channels
            )
            return ours["filter_bank"] / (2 * FILTER_STATIONS), numpy_filter_seconds(channels, bits)

        name = f"Filter bank, {channels} channels, {bits} bit, Msample/s, against numpy + scipy.fft"
        self.compare(name, FILTER_SAMPLES / 1e6, FILTER_SAMPLES * filter_operations(channels), turn)

    def replay(self, subbands: int, seconds: float) -> None:
        """On one core, the replay's processor time is what the clock would show if nothing else ran."""
        shape = {**REPLAY, "subbands": subbands}
        turns = []  # of seconds for each second of data
        for _ in range(self.turns):
            run = self.bench("pipeline", duration=f"{seconds}s", files=True, **shape)
            block = sum(self.kernels(spectra=REPLAY_SPECTRA, **shape).values())
            alone = block * SAMPLE_RATE_HZ / (REPLAY_SPECTRA * REPLAY["channels"])
            busy = run["cpu_seconds"] / len(os.sched_getaffinity(0))
            turns.append((run["seconds"] / run["data_seconds"], busy / run["data_seconds"], alone))
        clock, busy, alone = np.min(turns, axis=0)
        name = "Replay of {:g} s, {stations} stations × {subbands} subbands × {channels} channels".format(
            seconds, **shape
        )
        inputs = 2 * REPLAY["stations"]
        operations = inputs * subbands * SAMPLE_RATE_HZ * (filter_operations(REPLAY["channels"]) + 4 * (inputs + 1))
        for unit, ours in (("s by the clock", clock), ("processor s a core", busy)):
            figures = f"{ours:.3f} | {alone:.3f} | {ours / alone:.2f} | {operations / ours / self.peak:.2f}"
            print(f"| {name}, {unit} for 1 s, against its kernels | {figures} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pipeline", help="the path of the pipeline command")
    parser.add_argument("--only", action="append", choices=["correlator", "filterbank", "replay"], help="repeatable")
    parser.add_argument("--cores", type=int, default=1, help="how many cores both sides run on (default 1)")
    parser.add_argument("--turns", type=int, default=3, help=f"turns of {TIMINGS} timings for each side (default 3)")
    parser.add_argument("--subbands", type=int, default=4, help="in the replay's packets, up to 122 (default 4)")
    parser.add_argument("--seconds", type=float, default=10, help="of the replay: 38 MB a subband each (default 10)")
    args = parser.parse_args()
    allowed = sorted(os.sched_getaffinity(0))
    if not 1 <= args.cores <= len(allowed) or args.turns < 1:
        parser.error(f"--cores takes 1 to {len(allowed)}, and --turns 1 or more")
    if args.cores < len(allowed):  # OpenBLAS counted its threads as it loaded, so start again on fewer cores
        os.sched_setaffinity(0, allowed[-args.cores :])
        os.execv(sys.executable, [sys.executable, *sys.argv])

    benchmark = Benchmark(args.pipeline, args.turns)
    variant = benchmark.bench("kernels", stations=1, spectra=1)["variant"]
    print(
        f"\nCPU: {variant} kernels; cores: {args.cores}; load {os.getloadavg()[0]:.1f}; numpy {np.__version__}, "
        f"scipy {scipy.__version__}. Best of {args.turns} turns. The limit is a large sgemm's "
        f"{benchmark.peak / 1e9:.1f} GFLOP/s.\n"
    )
    print("| What | Skyledger | Baseline | Ratio | Of the limit |\n| --- | --- | --- | --- | --- |", flush=True)
    if not args.only or "correlator" in args.only:
        for shape in CORRELATOR_SHAPES:
            benchmark.correlator(*shape)
    if not args.only or "filterbank" in args.only:
        for channels, bits in FILTER_SHAPES:
            benchmark.filter_bank(channels, bits)
    if not args.only or "replay" in args.only:
        benchmark.replay(args.subbands, args.seconds)


if __name__ == "__main__":
    try:
        main()
    except (OSError, ValueError, subprocess.SubprocessError) as error:
        sys.exit(f"failed: {error}")
