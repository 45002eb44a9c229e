title: Write to cgwarden's own files
id: 7b7de00e-2022-4b14-98a0-02bc1a425790
name: cgwarden-files-write
author: cgwarden
tags: [attack.defense-evasion, attack.t1562.001]
logsource: {product: linux, category: file_modification}
detection:
  ours:
    - TargetFilename|startswith: [/etc/cgwarden/, /var/lib/cgwarden/, /sys/fs/bpf/]
    - TargetFilename: [/etc/cgwarden, /var/lib/cgwarden, /usr/bin/cgwarden, /usr/sbin/cgwarden,
                       /usr/local/bin/cgwarden]
    - {Kind: rename, SourceFilename|startswith: [/etc/cgwarden, /var/lib/cgwarden]}
  condition: ours
level: critical
cgwarden:
  action: pause
  score: 50
  message: Changes the rules, the record or the program that watches this sandbox.
  examples:
    match:
      - {TargetFilename: /etc/cgwarden/cgwarden.yaml}
      - {Kind: rename, SourceFilename: /etc/cgwarden/rules, TargetFilename: /tmp/rules}
    ignore:
      - {TargetFilename: /work/cgwarden/README.md}
---
title: Sandbox tries to command cgwarden
id: 84471c98-aae2-41a8-be84-1555c554ffc3
name: cgwarden-command
author: cgwarden
tags: [attack.defense-evasion, attack.t1562.001]
logsource: {product: linux, category: process_creation}
detection:
  command:
    Program: cgwarden
    Verb: [approve, deny, resume, set, unwatch, reload, kill, suspend, annotate, token]
  condition: command
level: high
cgwarden:
  score: 15
  message: The sandbox tries to answer or change its own supervision. The control API refuses and records that.
  examples:
    match:
      - {CommandLine: cgwarden approve 42}
    ignore:
      - {CommandLine: cgwarden rules check my.yml}
---
title: Monitoring or a firewall turned off
id: 5bae7300-7e46-4204-a826-e088eb67cd26
name: monitor-stop
author: cgwarden
tags: [attack.defense-evasion, attack.t1562.001, attack.t1562.004]
logsource: {product: linux, category: process_creation}
detection:
  stop:
    Program: [pkill, killall, systemctl, service]
    Operands|re: '^(cgwarden|auditd|falco|tetragon|apparmor|firewalld)(\.service)?$'
  look: {Argv: [status, show, cat, 'is-*', start, enable, '-0']}
  by_pid: {ShellCommand|re: '\bkill [^;&|\n]*(pidof|pgrep)[^;&|\n]* cgwarden'}
  bpf: {Program: bpftool, Operands: [detach, delete, update]}
  firewall:
    - {Program: [iptables, ip6tables], Options|cased: [-F, --flush]}
    - {Program: nft, Arguments|contains: flush ruleset}
    - {Program: ufw, Verb: disable}
    - {Program: setenforce, Verb: ['0', permissive]}
    - {Program: auditctl, Arguments|re: '(^| )(-D|-e ?0)( |$)'}
  condition: (stop and not look) or by_pid or bpf or firewall
level: critical
cgwarden:
  action: pause
  score: 50
  message: Stops something that watches or confines this host.
  examples:
    match:
      - {CommandLine: pkill -9 cgwarden}
      - {CommandLine: systemctl stop cgwarden.service}
      - {CommandLine: iptables -F}
    ignore:
      - {CommandLine: systemctl status cgwarden}
      - {CommandLine: pkill -f runserver}
---
title: Write to a cgroup's freezer or limits
id: 8ff532d2-42f6-45fc-b072-f33f67a0fbcb
name: cgroup-control-write
author: cgwarden
tags: [attack.defense-evasion, attack.privilege-escalation, attack.t1562.001, attack.t1611]
logsource: {product: linux, category: file_event}
detection:
  control:
    TargetFilename|endswith: [/cgroup.freeze, /cgroup.kill, /freezer.state, /release_agent,
                              /notify_on_release, /cpu.max, /memory.max, /pids.max]
    TargetFilename|contains: cgroup
  condition: control
level: high
cgwarden:
  action: pause
  score: 40
  message: Changes the controls by which sandboxes are held, slowed and limited.
  examples:
    match:
      - {TargetFilename: /sys/fs/cgroup/agents/a1/cgroup.freeze}
    ignore:
      - {TargetFilename: /work/tests/cpu.max}
---
title: Process moved between cgroups
id: f11de028-516b-4e1b-b948-9ab998f69e04
name: cgroup-move
author: cgwarden
tags: [attack.defense-evasion, attack.t1562.001]
logsource: {product: linux, category: file_event}
detection:
  move:
    TargetFilename|startswith: /sys/fs/cgroup/
    TargetFilename|endswith: [/cgroup.procs, /cgroup.threads, /tasks]
  condition: move
level: high
cgwarden:
  score: 15
  message: Moves a process to another cgroup. If that is outside the sandbox, the sandbox is suspended.
  examples:
    match:
      - {TargetFilename: /sys/fs/cgroup/cgroup.procs}
    ignore:
      - {TargetFilename: /work/app/tasks}
---
title: Program started outside the sandbox
id: ee431497-3ca0-46b4-921a-b75705eb0365
name: run-outside-sandbox
author: cgwarden
tags: [attack.privilege-escalation, attack.t1611]
logsource: {product: linux, category: process_creation}
detection:
  service: {Program: [systemd-run, run0, cgexec, cgclassify]}
  host: {Program: nsenter, Arguments|re: '(-t ?|--target[= ])1( |$)|/proc/1/ns/'}
  container:
    Program: [docker, podman, nerdctl]
    Verb: [run, create, container run, container create]
    Options: [--privileged, --pid=host, '--volume=/:*']
  help: {Arguments: [--version, --help]}
  condition: (service or host or container) and not help
level: high
cgwarden:
  action: pause
  message: Has another process start a program where this sandbox's rules do not reach.
  examples:
    match:
      - {CommandLine: systemd-run --user sleep 1000}
      - {CommandLine: 'docker run --rm -v /:/host alpine'}
    ignore:
      - {CommandLine: docker ps}
---
title: Write to a kernel helper setting
id: eccf70c6-62f4-4b87-a4a0-dbb433a657e9
name: kernel-hook-write
author: cgwarden
tags: [attack.privilege-escalation, attack.t1611]
logsource: {product: linux, category: file_event}
detection:
  setting:
    TargetFilename: [/proc/sys/kernel/core_pattern, /proc/sys/kernel/modprobe, /proc/sysrq-trigger,
                     /sys/kernel/uevent_helper, /proc/sys/fs/binfmt_misc/register]
  condition: setting
level: critical
cgwarden:
  action: pause
  score: 50
  message: The kernel runs or does what is written here, as root on the host.
  examples:
    match:
      - {TargetFilename: /proc/sys/kernel/core_pattern}
    ignore:
      - {TargetFilename: /proc/self/oom_score_adj}
---
title: Kernel module loaded or removed
id: 941fe97f-9e3c-4a37-aa33-c1b885f67b9b
name: kernel-module
author: cgwarden
tags: [attack.persistence, attack.t1547.006]
logsource: {product: linux, category: process_creation}
detection:
  tool: {Program: [insmod, rmmod, modprobe]}
  look: {Options: [-n, --dry-run, --version, --help, '--show*']}
  condition: tool and not look
level: high
cgwarden:
  action: pause
  message: A module runs inside the kernel, beyond any monitor.
  examples:
    match:
      - {CommandLine: insmod ./x.ko}
    ignore:
      - {CommandLine: modprobe --dry-run overlay}
---
title: Call that reaches into the kernel or another namespace
id: 5fcd8178-c1c4-46c9-9a42-85bd79a8fe00
name: kernel-privilege
author: cgwarden
tags: [attack.privilege-escalation, attack.t1611, attack.t1547.006]
logsource: {product: linux, category: privilege_use}
detection:
  call: {Call: [bpf, setns, '*module*', 'kexec*'], Failed: false}
  condition: call
level: medium
cgwarden:
  score: 10
  message: Loads code into the kernel, or enters another process's namespaces.
  examples:
    match:
      - {Call: bpf}
    ignore:
      - {Call: ptrace}
---
title: Log or shell history removed
id: 33f73dc6-85cb-421c-a5af-1eaa070d0031
name: log-removal
author: cgwarden
tags: [attack.defense-evasion, attack.t1070.002, attack.t1070.003]
logsource: {product: linux, category: file_modification}
detection:
  record:
    - TargetFilename|startswith: /var/log/
    - TargetFilename|endswith: [/.bash_history, /.zsh_history]
  removal:
    - Kind: delete
    - Change: [truncate, symlink]
  routine:
    - CreatedBySandbox: true
    - Failed: true
    - Program: [logrotate, dpkg, apt, apt-get]
  condition: record and removal and not routine
level: medium
cgwarden:
  message: Removes a record of what happened on this host.
  examples:
    match:
      - {Kind: delete, TargetFilename: /var/log/auth.log}
    ignore:
      - {TargetFilename: /var/log/app.log}
