# The observation of pipeline demo. The stations and the sky are invented.
name: demo
telescope: Demo
start: 2025-01-15T00:00:00Z
duration: 1.572864s
input: {clock_mhz: 200, bits: 4, nyquist_zone: 2, subbands: [100..103]}
site: {longitude: 6.87deg, latitude: 52.91deg, height_m: 50}
stations:
  - {name: S01, enu_m: [35, 60, 0], sources: [recordings/S01.raw]}
  - {name: S02, enu_m: [-150, -45, 0], sources: [recordings/S02.raw]}
  - {name: S03, enu_m: [190, -170, 0], sources: [recordings/S03.raw]}
  - {name: S04, enu_m: [-40, 340, 0], sources: [recordings/S04.raw]}
  - {name: S05, enu_m: [-270, -360, 0], sources: [recordings/S05.raw]}
  - {name: S06, enu_m: [520, 110, 0], sources: [recordings/S06.raw]}
  - {name: S07, enu_m: [-560, 290, 0], sources: [recordings/S07.raw]}
  - {name: S08, enu_m: [210, -690, 0], sources: [recordings/S08.raw]}
  - {name: S09, enu_m: [370, 730, 0], sources: [recordings/S09.raw], clock_offset: 12us}
  - {name: S10, enu_m: [-840, -330, 0], sources: [recordings/S10.raw]}
  - {name: S11, enu_m: [910, -410, 0], sources: [recordings/S11.raw], clock_offset: -31us}
  - {name: S12, enu_m: [-430, 1010, 0], sources: [recordings/S12.raw]}
  - {name: S13, enu_m: [-350, -1120, 0], sources: [recordings/S13.raw]}
  - {name: S14, enu_m: [1130, 590, 0], sources: [recordings/S14.raw]}
pointing: {name: field, ra: 08h00m00s, dec: +48d00m00s}
channels: 16
correlator: {integration: 131.072ms}
beamformer:
  time_integration: 32
  beams:
    - {name: pulsar, ra: 08h01m42s, dec: +47d44m00s}
output:
  visibilities: [arrow, uvh5]
simulate:
  seed: 1
  noise: 5
  sources:
    - {ra: 07h59m20s, dec: +48d09m00s, power: 0.2}
    - {ra: 08h02m05s, dec: +48d19m00s, power: 0.12}
    - {ra: 07h57m50s, dec: +47d41m00s, power: 0.08}
  pulsars:
    - {ra: 08h01m42s, dec: +47d44m00s, power: 0.8, period: 357ms, width: 18ms, dm: 42, epoch: 2025-01-15T00:00:00.13Z}
  damage:
    - {loss: 0.0001, repeat: 0.001, reorder: 0.005}
    - {stations: [S04], loss: 1, from: 250ms, to: 560ms}
    - {stations: [S11], loss: 1, from: 1150ms, to: 1290ms}
