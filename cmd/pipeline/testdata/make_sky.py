"""Writes LOFAR recordings of a sky, their config, and the truth.json that judge_sky.py reads.

It shares no code with Skyledger. Directions are ERFA's geocentric apparent ones, with UT1 = UTC and no polar motion.
"""

import argparse
import json
import struct
from datetime import datetime
from pathlib import Path

import erfa
import numpy as np

C, SAMPLES, CHANNELS, PULSE_SAMPLES = 299792458.0, 49152, 16, 256
SUBBANDS, LOST_PACKETS = [250, 251, 252], range(700, 1100)

parser = argparse.ArgumentParser()
parser.add_argument("out", type=Path)
parser.add_argument("--site", type=float, nargs=2, default=[116.67, -26.7], help="longitude and latitude")
parser.add_argument("--start", default="2019-03-02T14:11:07Z")
parser.add_argument("--dec", default="-00d24m", help="as the config will have it")
parser.add_argument("--clock", type=int, default=160)
parser.add_argument("--bits", type=int, default=16)
parser.add_argument("--stations", type=int, default=6)
parser.add_argument("--radius", type=float, default=5000, help="metres")
args = parser.parse_args()

random = np.random.default_rng(1)
width = args.clock * 1e6 / 1024
centres = args.clock * 1e6 / 2 + width * np.array(SUBBANDS)
second = int(datetime.fromisoformat(args.start).timestamp())
second_index = (second * args.clock * 10**6 + 512) // 1024
skip = int(0.9 * width)  # so that the recording crosses into the next second
offset = ((second_index + skip) * 1024 - second * args.clock * 10**6) / (args.clock * 1e6)
times = np.arange(SAMPLES) / width

lon, lat = np.radians(args.site)
reference = erfa.gd2gc(1, lon, lat, 300)
east, north = random.uniform(-args.radius, args.radius, (2, args.stations)) / 6.37e6
places = erfa.gd2gc(1, lon + east / np.cos(lat), lat + north, 300)
names = [f"S{i}" for i in range(args.stations)]


def utc(seconds):
    return 2440587.5 + second // 86400, (second % 86400 + offset + seconds) / 86400


def early(direction_deg):
    """Seconds by which each station leads the reference, [station][sample]."""
    ends = times[[0, -1]]
    ra, dec, _ = erfa.atci13(*np.radians(direction_deg), 0, 0, 0, 0, *erfa.taitt(*erfa.utctai(*utc(ends))))
    delays = (places - reference) @ erfa.s2c(ra - erfa.era00(*utc(ends)), dec).T / C
    return np.array([np.interp(times, ends, d) for d in delays])


def noise(power, *shape):
    return np.sqrt(power / 2) * (random.normal(size=(*shape, SAMPLES)) + 1j * random.normal(size=(*shape, SAMPLES)))


def arrive(signal, delay):
    """A signal, [subband][polarisation][sample], as a station with this lead records it."""
    shift = np.exp(2j * np.pi * np.fft.fftfreq(SAMPLES, 1 / width) * delay.mean())
    return np.fft.ifft(np.fft.fft(signal) * shift) * np.exp(2j * np.pi * centres[:, None, None] * delay)


degrees, minutes = args.dec.rstrip("m").split("d")
dec_deg = (abs(int(degrees)) + int(minutes) / 60) * (-1 if degrees.startswith("-") else 1)
pointing = np.array([round(np.degrees(erfa.era00(*utc(0)) + lon) - 15) % 360, dec_deg])
source_deg, pulsar_deg = pointing + [0.3, -0.15], pointing + [-0.45, 0.25]

noise_power = {4: 7.0, 8: 500.0, 16: 4e6}[args.bits]
source_power, pulse_power = 0.3 * noise_power, 0.8 * noise_power
source = noise(source_power, len(SUBBANDS), 2)
source[:, 1] = 0.5 * np.exp(1j * np.radians(40)) * source[:, 0] + np.sqrt(0.75) * source[:, 1]
line_offset = 3 * width / CHANNELS
source[1] += np.sqrt(0.2 * noise_power) * np.exp(2j * np.pi * line_offset * times)
pulse_starts = np.array([7000, 22000, 37000])
pulses = np.zeros_like(source)
for start in pulse_starts:
    pulses[..., start : start + PULSE_SAMPLES] = noise(pulse_power, len(SUBBANDS), 2)[..., :PULSE_SAMPLES]

args.out.mkdir(parents=True, exist_ok=True)
for i, (name, to_source, to_pulsar) in enumerate(zip(names, early(source_deg), early(pulsar_deg), strict=True)):
    x = noise(noise_power, len(SUBBANDS), 2) + arrive(source, to_source) + arrive(pulses, to_pulsar)
    most = 2 ** (args.bits - 1) - 1
    codes = np.stack([x.real, x.imag], -1).round().clip(-most, most).astype("<i2")
    codes = codes.reshape(len(SUBBANDS), 2, -1, 16, 2).transpose(2, 0, 3, 1, 4)  # packet, subband, sample, pol, part
    if args.bits == 4:
        codes = (codes[..., 0] & 15) | (codes[..., 1] & 15) << 4
    with open(args.out / f"{name}.raw", "wb") as file:
        for packet, payload in enumerate(codes.astype("<i2" if args.bits == 16 else "u1")):
            if i == 1 and packet in LOST_PACKETS:
                continue
            index = second_index + skip + 16 * packet
            stamp = index * 1024 // (args.clock * 10**6)
            sequence = index - (stamp * args.clock * 10**6 + 512) // 1024
            flags, mode = 0x80 * (args.clock == 200), {16: 0, 8: 1, 4: 2}[args.bits]
            file.write(struct.pack("<BBBBHBBII", 3, flags, mode, 0, 32 * i, len(SUBBANDS), 16, stamp, sequence))
            file.write(payload.tobytes())

stations = "".join(
    f"  - {{name: {name}, itrf_m: {place.tolist()}, sources: [{name}.raw]}}\n"
    for name, place in zip(names, places, strict=True)
)
(args.out / "observation.yaml").write_text(f"""telescope: elsewhere
input: {{clock_mhz: {args.clock}, nyquist_zone: 2, subbands: {SUBBANDS}}}
reference_itrf_m: {reference.tolist()}
stations:
{stations}pointing: {{name: field, ra: {pointing[0]}deg, dec: {args.dec}}}
channels: {CHANNELS}
correlator: {{integration: 50ms}}
beamformer:
  time_integration: 4
  beams:
    - {{name: pulsar, ra: {pulsar_deg[0] % 360}deg, dec: {pulsar_deg[1]}deg}}
    - {{name: incoherent, incoherent: true}}
output: {{visibilities: [uvh5], beams: [filterbank]}}
""")
truth = {
    "stations": names,
    "start_unix_second": second,
    "start_offset_s": offset,
    "subband_centres_hz": centres.tolist(),
    "subband_width_hz": width,
    "channels": CHANNELS,
    "pointing_deg": pointing.tolist(),
    "source_deg": source_deg.tolist(),
    "pulsar_deg": pulsar_deg.tolist(),
    "noise_power": noise_power,
    "source_power": source_power,
    "pulse_power": pulse_power,
    "source_xy_phase_deg": 40,
    "line_hz": centres[1] + line_offset,
    "pulse_offsets_s": (offset + (pulse_starts + PULSE_SAMPLES / 2) / width).tolist(),
    "pulse_width_s": PULSE_SAMPLES / width,
    "samples_per_station": SAMPLES * len(SUBBANDS),
    "missing_samples": {name: (i == 1) * len(LOST_PACKETS) * 16 * len(SUBBANDS) for i, name in enumerate(names)},
}
(args.out / "truth.json").write_text(json.dumps(truth))
