# Three LOFAR fields in 8-bit mode: 488 subbands in four lanes of 122, and 3.06 Gb/s each.
# A lane's port is 10000 + 10 x the station's number + the lane.
#
# To hear real stations, replace 127.0.0.1 by the address that they send to. That interface needs an MTU of 9000.
name: lofar
telescope: LOFAR
input: {clock_mhz: 200, bits: 8, nyquist_zone: 2, subbands: [12..499]}
stations:
  - name: CS002HBA0
    itrf_m: [3826600.961, 460953.402, 5064881.136]
    sources: [udp://127.0.0.1:10020, udp://127.0.0.1:10021, udp://127.0.0.1:10022, udp://127.0.0.1:10023]
  - name: CS103HBA0
    itrf_m: [3826331.590, 462759.074, 5064919.620]
    sources: [udp://127.0.0.1:11030, udp://127.0.0.1:11031, udp://127.0.0.1:11032, udp://127.0.0.1:11033]
  - name: RS106HBA
    itrf_m: [3829205.598, 469142.533, 5062181.002]
    sources: [udp://127.0.0.1:11060, udp://127.0.0.1:11061, udp://127.0.0.1:11062, udp://127.0.0.1:11063]
pointing: {name: 3C196, ra: 08h13m36.0s, dec: +48d13m03s}
channels: 64
correlator: {integration: 1s}
output:
  visibilities: [uvh5]
  rotate_time: 1h
