# Three invented stations on loopback, small enough for a laptop. In three terminals:
#
#   pipeline run configs/live.yaml --out night
#   pipeline send configs/live.yaml
#   pipeline ctl night status
name: live
telescope: Example
input: {clock_mhz: 200, bits: 8, beamlets: 2, nyquist_zone: 2, subbands: [250..251]}
site: {longitude: 6.87deg, latitude: 52.91deg, height_m: 50}
stations:
  - {name: A, enu_m: [0, 0, 0], sources: [udp://127.0.0.1:4346]}
  - {name: B, enu_m: [310, 120, 0], sources: [udp://127.0.0.1:4347]}
  - {name: C, enu_m: [-220, 540, 0], sources: [udp://127.0.0.1:4348]}
pointing: {name: field, ra: 06h00m00s, dec: +80d00m00s} # always up at this site
channels: 16
beamformer:
  time_integration: 64
  beams:
    - {name: centre, ra: 06h00m00s, dec: +80d00m00s}
simulate: # only pipeline send reads this
  sources:
    - {ra: 06h02m00s, dec: +80d10m00s, power: 16}
