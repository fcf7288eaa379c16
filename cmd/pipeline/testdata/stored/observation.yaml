# What make.sh observes: 8 integrations of 2048 samples, and a tone on channel 12 of the first subband.
name: stored
telescope: Example
start: 2025-01-15T00:00:00Z
duration: 83.88608ms
input: {clock_mhz: 200, bits: 8, nyquist_zone: 2, subbands: [256, 257]}
site: {longitude: 6.87deg, latitude: 52.91deg, height_m: 50}
stations:
  - {name: A, enu_m: [0, 0, 0], sources: [A.raw]}
  - {name: B, enu_m: [31, 12, 0], sources: [B.raw]}
  - {name: C, enu_m: [-22, 54, 0], sources: [C.raw]}
pointing: {name: field, ra: 08h00m00s, dec: +48d00m00s}
backend: cpu
threads: 1
channels: 16
correlator: {integration: 10.48576ms}
beamformer:
  time_integration: 16
  bits: 8
  beams: [{name: centre}]
output: {visibilities: [arrow, uvh5], beams: [filterbank, arrow]}
simulate:
  seed: 1
  noise: 8
  tones: [{frequency_hz: 150048828.125, power: 400, ra: 08h00m00s, dec: +48d00m00s}]
  damage: [{stations: [C], loss: 1, from: 20.97152ms, to: 26.2144ms}]
