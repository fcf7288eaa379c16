# Two stations with two lanes each, shared by two nodes. Start the same command on each machine; a third is a spare:
#
#   SKYLEDGER_NATS_TOKEN=... pipeline run nodes.yaml --out /shared/night1
#
# To hear real stations, replace lo by the interface that faces them. Nodes on one machine each need a --node NAME.
name: shared
input: {clock_mhz: 200, bits: 8, beamlets: 2, nyquist_zone: 2, subbands: [250..253], interface: lo}
stations: # multicast, so that whichever node has a lane can hear it
  - {name: A, sources: [udp://239.255.45.1:4346, udp://239.255.45.2:4347]}
  - {name: B, sources: [udp://239.255.45.3:4348, udp://239.255.45.4:4349]}
nodes:
  shares: 2
  lease: 5s # of silence, after which a spare takes over
control:
  nats: nats://127.0.0.1:4222 # with JetStream and a login; list all servers of a cluster
