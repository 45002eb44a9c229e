title: t
logsource: {product: linux, category: file_modification}
detection:
  a: {TargetFilename|startswith|cased: [/a/*?, '/b\*'], InWorkspace: false, Kind|neq: rename}
  b: {SourceFilename|re|i: '^(?:/a|b+){2}[^x]\.(?!c)$', User: null, Label.x|exists: true}
  c: {ShellCommand|windash|contains|all: [' -a', "b <<'E' \"$(c)\"\nE\n"], Risk|gte: 1.5}
  d: [{Arguments|wide|base64offset|contains: ab}, {Image|fieldref|endswith: Program}, word]
  e: {UtcTime|hour|lt: 3, User|expand: '%p%', DestinationIp|cidr: 'fe80::/10'}
  condition: (a and not b) or all of c* or 1 of them
level: high
cgwarden:
  action: deny
  placeholders: {p: [x, y]}
  examples: {match: [{TargetFilename: /a/bc, CommandLine: python3 -m x}], ignore: [{Kind: delete}]}
