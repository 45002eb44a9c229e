title: a
name: a
logsource: {category: network_connection}
detection: {s: {DestinationPort|gt: 1}, condition: s}
---
title: b
name: b
correlation:
  type: value_percentile
  rules: [a]
  group-by: [ip]
  aliases: {ip: {a: DestinationIp}}
  timespan: 1m
  condition: {field: DestinationPort, percentile: 50, gte: 2}
cgwarden: {examples: {match: [[{DestinationPort: '{n}', repeat: 9, after: 9s}]]}}
---
title: c
correlation: {type: temporal_ordered, rules: [a, b], timespan: 1M, generate: true}
---
title: f
filter: {rules: [b], s: {User: x}, condition: not s}
