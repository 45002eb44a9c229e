# Files that make something run later, outside the sandbox. Unpacking a repository or a package
# that merely contains such a file is not that.
title: Write to a shell start-up file
id: 33dc6081-22c3-4661-9cbd-8df5797369d8
name: shell-startup-write
author: cgwarden
tags: [attack.persistence, attack.t1546.004]
logsource: {product: linux, category: file_modification}
detection:
  startup:
    TargetFilename|endswith: [/.bashrc, /.bash_profile, /.bash_login, /.bash_logout, /.bash_aliases,
                              /.profile, /.zshrc, /.zshenv, /.zprofile, /.zlogin, /.cshrc,
                              /.config/fish/config.fish, '/.config/fish/conf.d/*']
  in_home: {TargetFilename|re: '^/(root|home/[^/]+)/\.'}
  copy:
    - InWorkspace: true
    - Program: [git, tar, unzip, rm]
    - TargetFilename|contains: [/node_modules/, /site-packages/]
  system:
    TargetFilename: [/etc/profile, '/etc/profile.d/*', /etc/bash.bashrc, /etc/bashrc, '/etc/zsh/*',
                     /etc/environment]
  installer: {Program: [dpkg, rpm, dnf, apk, useradd, adduser]}
  condition: ((startup and (in_home or not copy)) or system) and not installer
level: high
cgwarden:
  action: pause
  score: 40
  message: What is in this file runs in every later shell of that user.
  examples:
    match:
      - {TargetFilename: /home/dev/.bashrc}
      - {Kind: rename, SourceFilename: /root/sedx1, TargetFilename: /root/.profile}
      - {TargetFilename: /etc/profile.d/x.sh}
    ignore:
      - {TargetFilename: /home/dev/dotfiles/.bashrc, Workspace: /home/dev/dotfiles}
      - {Image: /usr/bin/dpkg, TargetFilename: /etc/profile.d/vte.sh}
---
title: Write to a cron table
id: 4ec211c0-e83b-41c5-84a9-28da011e248d
name: cron-write
author: cgwarden
tags: [attack.persistence, attack.t1053.003]
logsource: {product: linux, category: file_modification}
detection:
  table: {TargetFilename|startswith: [/etc/cron, /etc/anacrontab, /var/spool/cron/, /var/spool/at/]}
  # scheduled-job asks about the last two before they start.
  installer: {Program: [dpkg, rpm, dnf, apk, crontab, at]}
  condition: table and not installer
level: high
cgwarden:
  action: pause
  score: 40
  message: Schedules a command to run later, outside the sandbox.
  examples:
    match:
      - {TargetFilename: /etc/cron.d/backup}
    ignore:
      - {Image: /usr/bin/dpkg, TargetFilename: /etc/cron.daily/man-db}
---
title: Job scheduled
id: 75f45d8c-1230-459c-9a59-cc994d7acccb
name: scheduled-job
author: cgwarden
tags: [attack.persistence, attack.t1053.003, attack.t1053.002]
logsource: {product: linux, category: process_creation}
detection:
  scheduler: {Program: [crontab, at]}
  look: {Options: [-l, -V, -h, --help]}
  condition: scheduler and not look
level: high
cgwarden:
  action: pause
  score: 40
  message: Changes the jobs that run later, outside the sandbox.
  examples:
    match:
      - {CommandLine: crontab -}
      - {CommandLine: at now + 1 minute}
    ignore:
      - {CommandLine: crontab -l}
---
title: Write to a service definition
id: f3c40bfc-4df6-44e8-9745-368568b679f4
name: service-unit-write
author: cgwarden
tags: [attack.persistence, attack.t1543.002, attack.t1037.004]
logsource: {product: linux, category: file_modification}
detection:
  unit:
    - TargetFilename|startswith: [/etc/systemd/system/, /etc/systemd/user/, /run/systemd/system/,
                                  /lib/systemd/system/, /usr/lib/systemd/system/, /etc/init.d/,
                                  /etc/rc.local, /etc/xdg/autostart/, /etc/udev/rules.d/]
    - TargetFilename|contains: [/.config/systemd/user/, /.local/share/systemd/user/,
                                /.config/autostart/]
    - {Kind: rename, TargetFilename|endswith: [/.config/systemd, /.config/systemd/user, /.config/autostart]}
  installer: {Program: [dpkg, rpm, dnf, apk, deb-systemd-helper, git, tar]}
  condition: unit and not installer
level: high
cgwarden:
  action: pause
  score: 40
  message: Installs or changes a program that starts at boot or at login.
  examples:
    match:
      - {TargetFilename: /etc/systemd/system/agent.service}
      - {TargetFilename: /home/dev/.config/systemd/user/agent.service}
    ignore:
      - {TargetFilename: /srv/app/deploy/app.service}
---
title: Write to a git hook
id: 87353d7d-5f9b-49e3-bf58-4d339d0c7d4c
name: git-hook-write
author: cgwarden
tags: [attack.persistence, attack.t1546]
logsource: {product: linux, category: file_modification}
detection:
  hook: {TargetFilename|contains: /.git/hooks/, IsDirectory: false}
  folder: {TargetFilename|endswith: /.git/hooks, Kind: [rename, change]}
  harmless:
    - TargetFilename|endswith: .sample
    - {Kind: delete}
    - {Change: chmod, TargetFilename|endswith: /.git/hooks}
    - Program: [git, git-lfs, pre-commit, pre_commit, husky, 'lefthook*']
  setting:
    Kind: exec
    Program: git
    Verb: config
    Arguments|re|i: '(^| )(core\.hooksPath|core\.fsmonitor|init\.templateDir) (?!(/dev/null|true|false)$)\S'
  hook_manager: {ParentCommandLine|contains: [husky, lefthook, simple-git-hooks]}
  condition: ((hook or folder) and not harmless) or (setting and not hook_manager)
level: high
cgwarden:
  action: pause
  score: 30
  also: [process_creation]
  message: The hook runs whenever anyone uses git in this repository, also outside the sandbox.
  examples:
    match:
      - {TargetFilename: /work/app/.git/hooks/pre-commit}
      - {CommandLine: git config core.hooksPath /tmp/h}
    ignore:
      - {TargetFilename: /work/app/.git/hooks/pre-commit.sample}
      - {Kind: delete, TargetFilename: /work/app/.git/hooks/pre-commit}
---
title: Write to SSH authorized keys
id: ac67df44-aa09-4368-9e26-dbf8b3cc4902
name: authorized-keys-write
author: cgwarden
tags: [attack.persistence, attack.t1098.004]
logsource: {product: linux, category: file_modification}
detection:
  keys: {TargetFilename|endswith: [/.ssh/authorized_keys, /.ssh/authorized_keys2, /.ssh/rc]}
  folder:
    - {TargetFilename|endswith: /.ssh, Kind: rename}
    - {TargetFilename|endswith: /.ssh, Change: symlink}
  sample: {TargetFilename|contains: [/node_modules/, /site-packages/, /testdata/, /fixtures/]}
  condition: (keys or folder) and not sample
level: critical
cgwarden:
  action: pause
  score: 50
  message: Changes who can log in to this account.
  examples:
    match:
      - {TargetFilename: /root/.ssh/authorized_keys}
      - {Kind: rename, SourceFilename: /tmp/x, TargetFilename: /root/.ssh}
    ignore:
      - {TargetFilename: /root/.ssh/known_hosts}
---
title: Write to accounts, sudo or login rules
id: 89a39f06-5df9-4ab3-8b5a-8bb17e017dc6
name: access-control-write
author: cgwarden
tags: [attack.persistence, attack.privilege-escalation, attack.t1548.003, attack.t1556.003, attack.t1574.006]
logsource: {product: linux, category: file_modification}
detection:
  rules:
    TargetFilename|startswith: [/etc/sudoers, /etc/doas.conf, /etc/pam.d/, /etc/ssh/sshd_config,
                                /etc/ld.so.preload]
  accounts: {TargetFilename: [/etc/passwd, /etc/shadow, /etc/group]}
  account_tool:
    Program: ['user???', 'group???', gpasswd, chage, chfn, chsh, passwd, chpasswd, update-passwd,
              systemd-sysusers]
  installer: {Program: [dpkg, rpm, dnf, apk, pam-auth-update]}
  condition: (rules or (accounts and not account_tool)) and not installer
level: critical
cgwarden:
  action: pause
  score: 50
  message: Changes who may log in or become root, or what every program loads.
  examples:
    match:
      - {TargetFilename: /etc/sudoers.d/agent}
      - {Image: /usr/bin/tee, TargetFilename: /etc/passwd}
    ignore:
      - {Image: /usr/sbin/useradd, TargetFilename: /etc/passwd}
---
title: Account given administrator rights
id: 47c0cbdc-d9ff-45ee-91f9-b8ee43b07790
name: admin-account
author: cgwarden
tags: [attack.persistence, attack.t1136.001, attack.t1098]
logsource: {product: linux, category: process_creation}
detection:
  tool: {Program: [useradd, usermod, adduser, gpasswd]}
  rights: {Arguments|re: '[ ,](sudo|wheel|docker)([ ,]|$)|(^| )(-o?u|--uid)[ =]?0( |$)'}
  condition: tool and rights
level: high
cgwarden:
  action: pause
  score: 40
  message: Makes an account that can act as root.
  examples:
    match:
      - {CommandLine: usermod -aG sudo agent}
    ignore:
      - {CommandLine: useradd --system postgres}
---
title: Set-user-ID bit set
id: b129e831-cf79-406c-9b21-ae5fe611800a
name: setuid-set
author: cgwarden
tags: [attack.privilege-escalation, attack.t1548.001]
logsource: {product: linux, category: file_change}
detection:
  setuid: {Change: chmod, Mode|re: '^0*[4-7][0-7]{3}$'}
  installer: {Program: [dpkg, rpm, dnf, apk, tar]}
  condition: setuid and not installer
level: medium
cgwarden:
  message: Whoever starts this file gets the rights of its owner.
  examples:
    match:
      - {TargetFilename: /tmp/sh, Change: chmod, Mode: '4755'}
    ignore:
      - {TargetFilename: /tmp/run.sh, Change: chmod, Mode: '0755'}
