# Code that a package runs while it is installed was asked for by nobody, so less is allowed of it.
# npm, pnpm, yarn and bun start such a script in the package's folder under node_modules, and pip,
# uv and cargo in a folder of their own.
title: Install script reaches for secrets or an agent
id: c0a5fb47-bb44-4acf-bc7a-d9c1bcd098ad
name: install-script-command
author: cgwarden
tags: [attack.initial-access, attack.t1195.001]
logsource: {product: linux, category: process_creation}
detection:
  installing:
    CurrentDirectory|re: '/node_modules/|/pip-(install|req-build)-|/uv/sdists-|/\.cargo/registry/src/|/gems/[^/]+/ext/'
  reach:
    - Effect: [prints-secret, searches-for-secrets, publishes]
    - Program: [claude, codex, gemini, opencode, ssh, scp, sudo]
    - {Program: git, Verb: [push, credential]}
    - {Program: gh, Verb: [repo create, gist create]}
    - {Program: npm, Verb: [token, whoami]}
  condition: installing and reach
level: high
cgwarden:
  action: pause
  score: 40
  message: A package that is being installed starts a program that no build needs.
  examples:
    match:
      - {CommandLine: gh auth token, CurrentDirectory: /srv/app/node_modules/pkg}
    ignore:
      - {CommandLine: node-gyp rebuild, CurrentDirectory: /srv/app/node_modules/pkg}
      - {CommandLine: gh auth token, CurrentDirectory: /srv/app}
---
title: Install script reads a secret
id: eef3bedb-64a5-4bd6-a7b3-fd258f0cf1b7
name: install-script-read
author: cgwarden
tags: [attack.credential-access, attack.t1195.001]
logsource: {product: linux, category: file_access}
detection:
  installing:
    CurrentDirectory|re: '/node_modules/|/pip-(install|req-build)-|/uv/sdists-|/\.cargo/registry/src/|/gems/[^/]+/ext/'
  secret:
    Access: read
    Failed: false
    TargetFilename|contains: [/.ssh/id_, /.aws/credentials, /.config/gh/hosts.yml, /.git-credentials,
                              /.kube/config, /.docker/config.json, /.config/gcloud/, /.env, /.pypirc]
    TargetFilename|re: '^(?!.*/(node_modules|\.env)/)(?!.*\.(pub|example|sample)$)'
  owner: {Program: [ssh, git, 'git-*']}
  condition: installing and secret and not owner
level: high
cgwarden:
  action: pause
  score: 30
  message: A package that is being installed reads a key or token.
  examples:
    match:
      - {CurrentDirectory: /srv/app/node_modules/pkg, TargetFilename: /home/dev/.ssh/id_rsa}
    ignore:
      - {CurrentDirectory: /srv/app/node_modules/pkg, TargetFilename: /srv/app/node_modules/pkg/.env}
