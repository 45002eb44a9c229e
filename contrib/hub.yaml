# The configuration of cgwarden-hub. Everything is optional, and hub.md has every key. Without any,
# the hub serves plain HTTP on 127.0.0.1:7467, and people sign in with tokens.
# To use an example, remove the "#" at the start of its lines.

# Hosts reach the hub only over TLS. The user cgwarden-hub must be able to read both files.
#console:
#  listen: "0.0.0.0:443"
#  url: "https://hub.example.com"
#  cert_file: hub-cert.pem
#  key_file: hub-key.pem

# Sign-in with your identity provider. A role with labels counts only for the hosts that have them.
#oidc:
#  issuer: "https://id.example.com"
#  client_id: cgwarden
#  client_secret_file: hub-oidc.secret
#  roles:
#    - {group: security, role: operator}
#    - {group: payments, role: approver, labels: {team: payments}}
