# cgwarden's configuration. Everything is optional, and docs/configuration.md has every key.
# To use an example, remove the "#" at the start of its lines.

# Cgroups to enrol as they appear. Nothing is watched unless it is listed here, given to
# `cgwarden watch`, or started by `cgwarden run`.
#sandboxes:
#  - {cgroup: /agents.slice/*, profile: standard, labels: {role: coder}}
#  - {annotation: {cgwarden.io/watch: "true"}, profile: production}

# Sigma rules, as files or folders, added to the default pack. `cgwarden reload` reads them again.
#rules: [rules]

# Profiles of your own. Built in: observe, dev, standard and production.
#profiles:
#  ci:
#    extends: production
#    approval_timeout: 1m
#    allow:
#      egress: ["*.example.org:443"]

# The oldest records go first when either limit is reached.
#journal: {max_size: 10GB, max_age: 30d}

# Where records are sent. The other types are opensearch, splunk, syslog, otlp and webhook.
#exporters:
#  - {type: kafka, brokers: "localhost:9092", topic: cgwarden, format: ocsf}
#  - {type: file, path: /var/log/cgwarden/findings.jsonl, select: findings}

# A command for each of on_pause, on_suspend, on_resume and on_kill. It gets the record on stdin.
#hooks:
#  on_suspend: [/usr/bin/logger, -t, cgwarden]

# A command or a URL of your own that can mark what tools are given and return.
#classifier: {url: "http://127.0.0.1:8080/classify", timeout: 2s}

# The web console and HTTP API. `cgwarden token create NAME` makes a token for them.
#console: {listen: "127.0.0.1:7466"}

# The gate that holds calls: auto takes lsm where the kernel has it. Or lsm, seccomp or cgroup.
#collector: {gate: auto}
