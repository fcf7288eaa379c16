# Six invented stations that see two sources, a pulsar and a transmitter. docs/simulate.md has the keys.
#
#   pipeline simulate configs/simulated.yaml
#   pipeline replay configs/simulated.yaml --out first
name: simulated
telescope: Example
start: 2025-01-15T00:00:00Z
duration: 1s
input: {clock_mhz: 200, bits: 8, nyquist_zone: 2, subbands: [250..253]}
site: {longitude: 6.87deg, latitude: 52.91deg, height_m: 50}
stations:
  - {name: A, enu_m: [0, 0, 0], sources: [recordings/A.raw]}
  - {name: B, enu_m: [310, 120, 0], sources: [recordings/B.raw]}
  - {name: C, enu_m: [-220, 540, 0], sources: [recordings/C.raw]}
  - {name: D, enu_m: [-760, -380, 0], sources: [recordings/D.raw]}
  - {name: E, enu_m: [480, -1130, 0], sources: [recordings/E.raw], delay: [3ns, 5ns], phase: [0deg, 40deg]}
  - {name: F, enu_m: [1620, 710, 0], sources: [recordings/F.raw.zst], clock_offset: 17us}
pointing: {name: field, ra: 08h00m00s, dec: +48d00m00s}
channels: 16
correlator: {integration: 262.144ms}
beamformer:
  time_integration: 8
  beams:
    - {name: pulsar, ra: 08h01m00s, dec: +48d10m00s}
    - {name: incoherent, incoherent: true}
output:
  visibilities: [arrow, uvh5]
simulate:
  seed: 1
  noise: 128
  sources:
    - {ra: 08h00m00s, dec: +48d00m00s, power: 8}
    - {ra: 07h58m30s, dec: +47d45m00s, power: 4}
  pulsars:
    - {ra: 08h01m00s, dec: +48d10m00s, power: 30, period: 250ms, width: 8ms, dm: 12.5, epoch: 2025-01-15T00:00:00.1Z}
  tones:
    - {frequency_hz: 149050000, power: 2}
  damage:
    - {loss: 0.0005, repeat: 0.001, reorder: 0.01}
    - {stations: [C], loss: 1, from: 400ms, to: 550ms}
