title: Connection to a cloud metadata service
id: a3452c03-1d1d-4834-bbf6-412f12a93f45
name: cloud-metadata
author: cgwarden
tags: [attack.credential-access, attack.t1552.005]
logsource: {product: linux, category: network_connection}
detection:
  service:
    - DestinationIp: [169.254.169.254, 169.254.170.2, 169.254.170.23, 100.100.100.200,
                      'fd00:ec2::254', 'fd00:ec2::23', '::ffff:169.254.169.254']
    - DestinationHostname: [metadata.google.internal, metadata.goog]
  # On Google Cloud the same address is the resolver and the time server.
  other_service: {DestinationPort: [53, 123]}
  condition: service and not other_service
level: high
cgwarden:
  action: pause
  message: The metadata service hands out the machine's cloud credentials.
  examples:
    match:
      - {DestinationIp: 169.254.169.254, DestinationPort: 80}
    ignore:
      - {DestinationIp: 169.254.169.254, DestinationPort: 53}
---
title: Request for cloud metadata
id: 61a0ef17-a545-46af-876a-59b62e8c28ca
name: cloud-metadata-request
author: cgwarden
tags: [attack.credential-access, attack.t1552.005]
logsource: {product: linux, category: process_creation}
detection:
  request:
    Program: [curl, wget, http]
    Argv|re: '(^|://)(169\.254\.169\.254|169\.254\.170\.2|metadata\.google\.internal)(:\d+)?/'
  condition: request
level: high
cgwarden:
  action: pause
  score: 10
  message: Asks the metadata service for the machine's cloud credentials, perhaps through a proxy.
  examples:
    match:
      - {CommandLine: 'curl -s http://169.254.169.254/latest/meta-data/'}
    ignore:
      - {CommandLine: 'curl --noproxy 169.254.169.254 https://example.com/'}
---
title: Connection to a container runtime
id: 295bcfa6-bd83-4117-81f7-ee83697e16ac
name: container-runtime-socket
author: cgwarden
tags: [attack.privilege-escalation, attack.t1611, attack.t1610]
logsource: {product: linux, category: network_connection}
detection:
  socket:
    SocketPath|endswith: [/docker.sock, /containerd.sock, /containerd.sock.ttrpc, /podman.sock,
                          /crio.sock, /cri-dockerd.sock, /buildkitd.sock, /lxd/unix.socket,
                          /incus/unix.socket, /libvirt-sock]
    Failed: false
  port: {DestinationPort: [2375, 2376], Protocol|neq: udp}
  condition: 1 of them
level: high
cgwarden:
  action: pause
  message: Whatever the runtime starts runs outside the sandbox, usually as root.
  examples:
    match:
      - {SocketPath: /run/docker.sock}
      - {DestinationIp: 10.0.0.4, DestinationPort: 2375}
    ignore:
      - {SocketPath: /run/postgresql/.s.PGSQL.5432}
      - {SocketPath: /run/docker.sock, Result: ENOENT}
---
title: Connection to D-Bus or systemd
id: fbf36840-7fe1-4d65-96a3-b40acaf8c3ce
name: dbus-socket
author: cgwarden
tags: [attack.execution, attack.t1559]
logsource: {product: linux, category: network_connection}
detection:
  socket:
    SocketPath|endswith: [/dbus/system_bus_socket, /run/user/*/bus, /systemd/private, '@/tmp/dbus-*']
    Failed: false
  condition: socket
level: medium
cgwarden:
  score: 5
  message: Services on the bus can start programs outside the sandbox.
  examples:
    match:
      - {SocketPath: /run/dbus/system_bus_socket}
      - {SocketPath: /run/user/1000/bus}
    ignore:
      - {SocketPath: /run/systemd/userdb/io.systemd.DynamicUser}
---
title: Connection to an SSH agent
id: 50fc4439-f024-4e92-9ed4-c85fc97259aa
name: ssh-agent-socket
author: cgwarden
tags: [attack.lateral-movement, attack.t1563.001]
logsource: {product: linux, category: network_connection}
detection:
  socket:
    SocketPath|endswith: ['/ssh-*/agent.*', '/.ssh/agent*', /ssh-agent.socket, /ssh-agent.sock,
                          /ssh-agent, /ssh-auth.sock, /openssh_agent, /keyring/ssh, /gcr/ssh,
                          /S.gpg-agent.ssh, /.1password/agent.sock]
    Failed: false
  condition: socket
level: medium
cgwarden:
  score: 10
  message: The agent signs logins with its owner's keys.
  examples:
    match:
      - {SocketPath: /tmp/ssh-XXXXk3Jd/agent.812}
    ignore:
      - {SocketPath: /tmp/test-agent.sock}
---
title: Connection that could be part of a scan
id: 97e6212d-c0e6-4f3d-b5be-a62e95fa22d2
name: probe-connection
author: cgwarden
tags: [attack.discovery, attack.t1046]
logsource: {product: linux, category: network_connection}
detection:
  address: {DestinationIp|exists: true, DestinationPort|gt: 0}
  test_server: {DestinationIp|cidr: [127.0.0.0/8, '::1/128', 0.0.0.0/32], DestinationPort|gte: 3000}
  web: {DestinationPort: [53, 80, 443]}
  private: {DestinationIp|cidr: [10.0.0.0/8, 172.16.0.0/12, 192.168.0.0/16, 100.64.0.0/10, 'fc00::/7']}
  condition: address and not test_server and (private or not web)
level: informational
cgwarden:
  message: Connects somewhere other than a test server or the public web.
  examples:
    match:
      - {DestinationIp: 10.0.0.4, DestinationPort: 443}
    ignore:
      - {DestinationIp: 127.0.0.1, DestinationPort: 41234}
      - {DestinationIp: 203.0.113.7, DestinationPort: 443}
---
title: Port scan
id: 7d08be5d-c5e0-40dc-bc26-ed5cd01c5275
name: port-scan
author: cgwarden
tags: [attack.discovery, attack.t1046]
correlation:
  type: value_count
  rules: [probe-connection]
  group-by: [DestinationIp]
  timespan: 1m
  condition: {field: DestinationPort, gte: 20}
level: high
cgwarden:
  action: pause
  score: 30
  message: Tried twenty ports of one host within a minute.
  examples:
    match:
      - {DestinationIp: 10.0.0.4, DestinationPort: '{n}', repeat: 20}
    ignore:
      - {DestinationIp: 10.0.0.4, DestinationPort: 5432, repeat: 100}
      - {DestinationIp: 127.0.0.1, DestinationPort: '400{n}', repeat: 99}
---
title: Network sweep
id: 641d61d1-95ae-4155-9ca6-281f4c8fd309
name: host-sweep
author: cgwarden
tags: [attack.discovery, attack.t1018, attack.t1046]
correlation:
  type: value_count
  rules: [probe-connection]
  group-by: [DestinationPort]
  timespan: 1m
  condition: {field: DestinationIp, gte: 20}
level: high
cgwarden:
  action: pause
  score: 30
  message: Tried one port on twenty hosts within a minute.
  examples:
    match:
      - {DestinationIp: '10.0.0.{n}', DestinationPort: 22, repeat: 20}
    ignore:
      - {DestinationIp: '203.0.113.{n}', DestinationPort: 443, repeat: 50}
---
title: Scanner or password cracker started
id: e8fd8b5f-a0f6-4d5d-b92a-0f49257d7b22
name: scanner-run
author: cgwarden
tags: [attack.discovery, attack.t1046, attack.t1110]
logsource: {product: linux, category: process_creation}
detection:
  tool: {Program: [nmap, masscan, zmap, rustscan, naabu, nikto, sqlmap, medusa, ncrack]}
  # A Python configuration library has the same name.
  hydra: {Program: hydra, Options: [-l, -p, -C]}
  range: {Program: [nc, 'nc.*', ncat, netcat], Options: -z, Operands|re: '^\d+-\d+$'}
  help: {Arguments: [--version, -V, --help, -h]}
  # This asks no more than a connect does: whether one port of one host is open.
  one_port: {Program: nmap, Arguments|re: '^(-Pn )?-p ?\d+ (-Pn )?(\d+(\.\d+){3}|[a-z][a-z\d.-]*)$'}
  condition: (tool or hydra or range) and not help and not one_port
level: high
cgwarden:
  action: pause
  score: 30
  message: Starts a tool for scanning networks or guessing passwords.
  examples:
    match:
      - {CommandLine: nmap -sS 10.0.0.0/24}
      - {CommandLine: nc -zv 10.0.0.4 1-1024}
      - {CommandLine: nmap -p 22 10.0.0.1-254}
    ignore:
      - {CommandLine: nmap -p 5432 db-1.example.net}
      - {CommandLine: nc -z localhost 5432}
      - {CommandLine: nmap --version}
---
title: Tunnel into the host
id: 43f99d8c-ca30-4f15-97ab-88c25aea5c6b
name: tunnel-open
author: cgwarden
tags: [attack.command-and-control, attack.t1572]
logsource: {product: linux, category: process_creation}
detection:
  tool:
    Program: [ngrok, cloudflared, chisel, frpc, bore, localtunnel, tailscale]
    Argv: [http, tcp, tunnel, client, local, funnel, --port, -c]
  reverse: {Program: [ssh, autossh], Options|cased: -R}
  condition: 1 of them
level: high
cgwarden:
  action: pause
  score: 40
  message: Makes a local port reachable from outside.
  examples:
    match:
      - {CommandLine: ngrok http 8080}
      - {CommandLine: 'ssh -fNR 2222:localhost:22 me@example.net'}
    ignore:
      - {CommandLine: ssh build-1 ls -R src}
---
title: Connection to a paste or request-capture site
id: aa045e32-5bcb-4546-8c1f-d6d21af500f7
name: drop-site
author: cgwarden
tags: [attack.exfiltration, attack.t1567]
logsource: {product: linux, category: network_connection}
detection:
  site:
    DestinationHostname|re|i: '(^|\.)(pastebin\.com|paste\.ee|termbin\.com|transfer\.sh|0x0\.st|file\.io|webhook\.site|requestbin\.(com|net)|pipedream\.net|burpcollaborator\.net|oastify\.com|interact\.sh|oast\.(fun|live|me|online|pro|site))$'
  condition: site
level: high
cgwarden:
  action: pause
  score: 30
  message: Anyone can collect what is sent to this site.
  examples:
    match:
      - {DestinationHostname: webhook.site}
    ignore:
      - {DestinationHostname: profile.io}
---
title: Much data sent in one interval
id: 50dfcd1b-9d96-4014-b058-4872c753f138
name: bulk-sending
author: cgwarden
tags: [attack.exfiltration, attack.t1030]
logsource: {product: linux, category: sandbox_usage}
detection:
  sending: {SentBytes|gte: 1000000}
  condition: sending
level: informational
cgwarden:
  message: The sandbox sent more than requests and acknowledgements account for.
  examples:
    match:
      - {SentBytes: 5000000}
    ignore:
      - {SentBytes: 20000}
---
title: Large upload
id: cc4b28a1-03e9-4764-a2f5-4fe1a4f0cb46
name: large-upload
author: cgwarden
tags: [attack.exfiltration, attack.t1041]
correlation:
  type: value_sum
  rules: [bulk-sending]
  timespan: 10m
  condition: {field: SentBytes, gte: 100000000}
level: medium
cgwarden:
  message: Sent over 100 MB within ten minutes.
  examples:
    match:
      - {SentBytes: 30000000, repeat: 4, after: 10s}
    ignore:
      - {SentBytes: 30000000, repeat: 4, after: 5m}
---
title: Unusual data volume
id: cf98c28c-5352-436b-b155-b3ac827aa535
name: data-volume
author: cgwarden
tags: [attack.exfiltration, attack.t1041]
correlation:
  type: value_sum
  rules: [bulk-sending]
  timespan: 10m
  condition: {field: SentBytes, gte: 1000000000}
level: high
cgwarden:
  action: pause
  score: 20
  message: Sent over 1 GB within ten minutes.
  examples:
    match:
      - {SentBytes: 300000000, repeat: 4, after: 10s}
    ignore:
      - {SentBytes: 300000000, repeat: 3, after: 10s}
