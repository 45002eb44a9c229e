# Departures from what a role usually does. They need a profile with a baseline, and each is
# reported once in a sandbox. The finding's message goes on to say what was usual.
title: Program that is new for this role
id: c7f048c8-8ac8-4522-a398-26a7d43b254c
name: novel-program
author: cgwarden
tags: [attack.execution, attack.t1059]
logsource: {product: linux, category: process_creation}
detection:
  departure: {Novel: first program}
  condition: departure
level: low
cgwarden:
  score: 2
  message: Starts a program that is not in the baseline.
  examples:
    match:
      - {Image: /usr/bin/nc, Novel: [program, first program]}
    ignore:
      - {Image: /usr/bin/nc, Novel: program}
---
title: Destination that is new for this role
id: 3dc1e57e-9211-4031-b417-cdbd029eb109
name: novel-destination
author: cgwarden
tags: [attack.command-and-control, attack.t1071]
logsource: {product: linux, category: network_connection}
detection:
  departure: {Novel: first destination}
  condition: departure
level: medium
cgwarden:
  score: 10
  message: Connects to a destination that is not in the baseline.
  examples:
    match:
      - {DestinationHostname: example.net, Novel: [destination, first destination]}
    ignore:
      - {DestinationHostname: example.net, Novel: destination}
---
title: Folder that is new for this role
id: f59b25ca-41a3-4f01-a948-f6221fc00d0b
name: novel-path
author: cgwarden
tags: [attack.collection, attack.t1005]
logsource: {product: linux, category: file_access}
detection:
  departure: {Novel: first path}
  condition: departure
level: low
cgwarden:
  score: 2
  also: [file_modification]
  message: Works in a folder that is not in the baseline.
  examples:
    match:
      - {TargetFilename: /srv/a/b, Novel: [path, first path]}
    ignore:
      - {TargetFilename: /srv/a/b, Novel: path}
---
title: Rate that is unusual for this role
id: 63d464e9-a73f-423c-9e7c-5af0701f4d17
name: unusual-rate
author: cgwarden
tags: [attack.impact, attack.t1499]
logsource: {product: linux, category: process_creation}
detection:
  departure: {Novel: first rate}
  condition: departure
level: medium
cgwarden:
  score: 10
  also: [network_connection, file_modification]
  message: Makes calls much faster than any run in the baseline.
  examples:
    match:
      - {Image: /usr/bin/rm, Novel: [rate, first rate]}
    ignore:
      - {Image: /usr/bin/rm, Novel: rate}
