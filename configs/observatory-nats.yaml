# A run that takes commands from, and publishes its ledger to, an observatory's own NATS server, which needs
# JetStream. Secrets stay in files that only the service can read. docs/control.md has the other ways to log in.
name: observatory
input: {clock_mhz: 200, bits: 8, beamlets: 4, nyquist_zone: 2, subbands: [250..253]}
stations:
  - {name: A, sources: [udp://127.0.0.1:4346]}
  - {name: B, sources: [udp://127.0.0.1:4347]}
control:
  nats: tls://localhost:4222
  user: skyledger
  password_file: /etc/skyledger/nats.password
  # tls: {ca: /etc/skyledger/nats-ca.pem} # if the system does not know who signed the server's certificate
  secret_file: /etc/skyledger/control.secret
