#!/usr/bin/env python3
"""Replay a large recording in each format, and print its rate and memory as a Markdown table.

Needs Linux and a built `pipeline`. Each file is noise, written to a temporary folder and removed after its replay,
so it is usually read from the page cache. The run ends with status 1 if a replay fails, loses a sample, or takes
over a tenth more memory in its second half than in its first.
"""

import argparse
import json
import os
import random
import struct
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import count
from pathlib import Path

NOISE = random.Random(1).randbytes(1 << 20)
GROWTH = 1.1
TICKS = os.sysconf("SC_CLK_TCK")


def vdif() -> Iterator[bytes]:
    for n in count():
        second, number = divmod(n, 2000)
        headers = (struct.pack("<4I16x", second, 40 << 24 | number, 1004, 1 << 26 | t << 16) for t in range(8))
        yield b"".join(header + NOISE[:8000] for header in headers)


def mark5b() -> Iterator[bytes]:
    for n in count():
        second, number = divmod(n, 12800)
        yield struct.pack("<4I", 0xABADDEED, number, int(f"850{second:05}", 16), 0) + NOISE[:10000]


def dada() -> Iterator[bytes]:
    keys = "HDR_SIZE 4096,UTC_START 2020-01-02-00:00:00,FREQ 1400,BW 32,TSAMP 0.03125,NBIT 8,NDIM 2,NPOL 2,NCHAN 1,"
    yield keys.replace(",", "\n").encode().ljust(4096, b"\0")
    while True:
        yield NOISE


def guppi() -> Iterator[bytes]:
    for n in count():
        keys = dict(BLOCSIZE=128 << 20, NPOL=4, OBSNCHAN=64, OBSFREQ=1400, OBSBW=32, TBIN=2e-6, STT_IMJD=58850)
        cards = [f"{key:8}= {value}" for key, value in (keys | dict(PKTSIZE=8192, PKTIDX=n * 16384)).items()]
        yield "".join(card.ljust(80) for card in [*cards, "END"]).encode() + NOISE * 128


def pcap() -> Iterator[bytes]:
    yield struct.pack("<IHH4I", 0xA1B2C3D4, 2, 4, 0, 0, 1 << 18, 1)
    network = bytes(12) + struct.pack(">HHH4xBB10xHHHH", 0x800, 0x4500, 7852, 64, 17, 4346, 16130, 7832, 0)
    for n in count():
        second, sequence = divmod(16 * n, 156250)
        header = struct.pack("<4BHBBII", 3, 0, 1, 0, 214 << 5, 122, 16, 1577923200 + second, sequence)
        yield struct.pack("<4I", 0, 0, 7866, 7866) + network + header + NOISE[:7808]


# A description, the pieces of a file, and what the file cannot say.
FORMATS: dict[str, tuple[str, Callable[[], Iterator[bytes]], str]] = {
    "vdif": ("8 threads, 2-bit real", vdif, "{sample_rate_hz: 64e6}"),
    "mark5b": ("16 channels, 2-bit real", mark5b, "{sample_rate_hz: 32e6, channels: 16, bits: 2, date: 2020-01-01}"),
    "dada": ("1 channel, 2 polarisations, 8-bit complex", dada, "{}"),
    "guppi": ("64 channels, 2 polarisations, 8-bit complex, 128 MiB blocks", guppi, "{}"),
    "pcap": ("a LOFAR lane, 8-bit complex", pcap, "{}"),
}


def resident_bytes(pid: int) -> int:
    """Of a process and its children, with shared pages counted once."""
    total = 0
    with suppress(OSError, IndexError):
        total = 1024 * int(Path(f"/proc/{pid}/smaps_rollup").read_text().split("\nPss:")[1].split()[0])
        for children in Path(f"/proc/{pid}/task").glob("*/children"):
            total += sum(resident_bytes(int(child)) for child in children.read_text().split())
    return total


def watch(process: subprocess.Popen[bytes], size: int) -> tuple[list[int], float, float]:
    """The peak memory in each half of the file, and the processor seconds of the main process and of all."""
    peaks, proc = [0, 0], Path(f"/proc/{process.pid}")
    while not os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT):
        with suppress(OSError):
            half = int(int((proc / "io").read_text().split()[1]) > size / 2)
            peaks[half] = max(peaks[half], resident_bytes(process.pid))
        time.sleep(0.05)
    ticks = [int(field) for field in (proc / "stat").read_text().rsplit(")", 1)[1].split()[11:15]]
    return peaks, sum(ticks[:2]) / TICKS, sum(ticks) / TICKS


def measure(name: str, options: argparse.Namespace, folder: Path) -> bool:
    description, pieces, settings = FORMATS[name]
    path, out = folder / name, folder / "out"
    with path.open("wb") as file:
        for piece in pieces():
            file.write(piece)
            if (size := file.tell()) >= options.gigabytes * 1e9:
                break
    command = [options.pipeline, "replay", path, "--out", out, "--backend", options.backend]
    began = time.perf_counter()
    with (folder / "log").open("w+") as log:
        process = subprocess.Popen([*command, "--set", f"input={settings}"], stdout=log, stderr=log)
        peaks, own, total = watch(process, size)
        seconds = time.perf_counter() - began
        if process.wait() != 0:
            log.seek(0)
            print(log.read(), file=sys.stderr)
            return False
    report = json.loads(subprocess.check_output([options.pipeline, "report", out, "--json"]))
    print(
        f"| {name} | {description} | {size / 1e6 / seconds:.0f} | {own * 1e9 / size:.2f} | {total * 1e9 / size:.1f} "
        f"| {peaks[0] >> 20} | {peaks[1] >> 20} |",
        flush=True,
    )
    return peaks[1] <= GROWTH * peaks[0] and all(s["good"] == s["expected"] > 0 for s in report["stations"])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pipeline", default="./pipeline", help="the built command")
    parser.add_argument("--backend", default="auto")
    parser.add_argument("--gigabytes", type=float, default=2, help="the size of each file")
    parser.add_argument("--formats", nargs="+", choices=FORMATS, default=list(FORMATS))
    options = parser.parse_args()
    print("| Format | Holds | MB/s | Main process, s/GB | With workers, s/GB | MiB, first half | MiB, second half |")
    print("|---|---|---|---|---|---|---|")
    failed = []
    for name in options.formats:
        with tempfile.TemporaryDirectory() as folder:
            if not measure(name, options, Path(folder)):
                failed.append(name)
    if failed:
        print("failed, lost samples or grew:", *failed, file=sys.stderr)
    return int(bool(failed))


if __name__ == "__main__":
    sys.exit(main())
