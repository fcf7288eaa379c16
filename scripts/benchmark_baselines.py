"""What benchmark.py times Skyledger's kernels against: cuBLAS, cuFFT and the card's limits."""

import statistics
import time
from collections.abc import Callable
from typing import Any

import cupy
import torch

SPECTRA = 3072
TAPS = 16
REPEATS = 20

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
    """Time work by events on the default stream, which PyTorch and CuPy share.

    Skyledger's kernels are timed with rests between them, which keep the card's clock up. So this takes the better of
    two medians: with rests, and back to back.
    """

    def median(rest: bool) -> float:
        events = [[torch.cuda.Event(enable_timing=True) for _ in range(2)] for _ in range(REPEATS)]
        for before, after in events:
            if rest:
                torch.cuda.synchronize()
                time.sleep(0.01)
                torch.cuda._sleep(500_000)  # cycles, in which the host queues the work
            before.record()
            work()
            after.record()
        torch.cuda.synchronize()
        return float(statistics.median(before.elapsed_time(after) for before, after in events)) / 1e3

    for _ in range(3):
        work()
    return min(median(True), median(False))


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


def cufft_gsamples(channels: int, streams: int, spectra: int) -> float:
    """A FIR kernel from complex int8 to complex64, and then cuFFT."""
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


def limits() -> tuple[float, float]:
    """The bytes a second that a large copy reads and writes, and the operations of a large fp16 product."""
    source = torch.randn(1 << 30, device="cuda", dtype=torch.float16)
    target, size = torch.empty_like(source), 8192
    a, b = source[: 2 * size * size].view(2, size, size)
    return 2 * source.nbytes / median_seconds(lambda: target.copy_(source)), 2 * size**3 / median_seconds(lambda: a @ b)


def link_bytes_per_second() -> float:
    host = torch.randint(0, 255, (1 << 29,), dtype=torch.uint8).pin_memory()
    card = torch.empty_like(host, device="cuda")
    return float(host.nbytes) / median_seconds(lambda: card.copy_(host, non_blocking=True))
