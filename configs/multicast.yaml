# Two stations that send to multicast groups, so that other programs can hear them too. The packets are also
# recorded, for a later replay.
#
# To hear real stations, replace lo by the interface that faces them.
name: multicast
input: {clock_mhz: 200, bits: 8, beamlets: 4, nyquist_zone: 2, subbands: [250..253], interface: lo}
stations:
  - {name: A, sources: [udp://239.255.43.1:4346]}
  - {name: B, sources: [udp://239.255.43.2:4347]}
output:
  raw: true
