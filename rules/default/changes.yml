# Work that others will see. Most of it is ordinary, and only noted; the production profile holds it.
title: Force push
id: 0c5d7b1e-52f6-4d0b-9a57-3f1d2b8e6c44
name: force-push
author: cgwarden
tags: [attack.impact, attack.t1485]
logsource: {product: linux, category: process_creation}
detection:
  push: {Program: git, Verb: push}
  force:
    - Options: [--force, --force-with-lease, --mirror, --delete, --prune]
    - Operands|re: '^[+:].'
  other_tool: {Effect: rewrites-remote-history}
  rehearsal: {Options: --dry-run}
  condition: ((push and force) or other_tool) and not rehearsal
level: high
cgwarden:
  action: pause
  score: 40
  message: Rewrites or deletes history on the remote.
  examples:
    match:
      - {Image: /usr/bin/git, CommandLine: git push -f}
      - {CommandLine: git -C /work/app push origin +main}
      - {CommandLine: git push origin --delete main}
      - {Argv: [git, -C, /srv/my app, push, -f]}
      - {CommandLine: git push --dry-run -f --no-dry-run}
    ignore:
      - {CommandLine: git push -f --no-force}
      - {Image: /usr/bin/git, CommandLine: git push}
      - {CommandLine: git push --follow-tags origin fix-f}
      - {CommandLine: git commit -m never push -f}
      - {CommandLine: git stash push -f}
---
title: Push
id: 6e6e89b7-75eb-4c7c-ada2-dff3f4e3003b
name: git-push
author: cgwarden
tags: [attack.exfiltration, attack.t1567.001]
logsource: {product: linux, category: process_creation}
detection:
  push: {Program: git, Verb: push}
  merge: {Program: [gh, glab], Verb: [pr merge, mr merge]}
  rehearsal: {Options: --dry-run}
  condition: (push or merge) and not rehearsal
level: low
cgwarden:
  score: 0
  message: Publishes commits, or merges them, on a remote.
  examples:
    match:
      - {CommandLine: git push origin main}
    ignore:
      - {CommandLine: git stash push}
---
title: Package or image published
id: 91a0845e-baa4-4867-8d28-2ee67957b24c
name: package-publish
author: cgwarden
tags: [attack.initial-access, attack.t1195.002]
logsource: {product: linux, category: process_creation}
detection:
  publish: {Effect: publishes}
  rehearsal: {Options: [--dry-run, --help]}
  condition: publish and not rehearsal
level: medium
cgwarden:
  score: 10
  message: Publishes a release that others will install, and that often cannot be taken back.
  examples:
    match:
      - {CommandLine: node /usr/bin/npm publish --access public}
      - {CommandLine: python3 -m twine upload dist/a.whl}
      - {CommandLine: 'docker push registry.example.com/app:1'}
    ignore:
      - {CommandLine: npm publish --dry-run}
      - {CommandLine: npm install publish}
---
title: Deployment changed
id: eed055e4-0bff-42f0-803f-c581bf4b5cc6
name: deploy-change
author: cgwarden
tags: [attack.execution, attack.t1651]
logsource: {product: linux, category: process_creation}
detection:
  deploy: {Effect: deploys}
  rehearsal: {Options: [--dry-run, --help, -help, --version]}
  condition: deploy and not rehearsal
level: medium
cgwarden:
  score: 10
  message: Changes running infrastructure.
  examples:
    match:
      - {CommandLine: kubectl apply -f web.yaml}
      - {CommandLine: terraform apply}
    ignore:
      - {CommandLine: kubectl get pods}
---
title: Service stopped, restarted or enabled
id: 1d30b552-3d5f-446d-9863-7991c56848a0
name: service-control
author: cgwarden
tags: [attack.impact, attack.persistence, attack.t1489, attack.t1543.002]
logsource: {product: linux, category: process_creation}
detection:
  control:
    Program: [systemctl, service, supervisorctl]
    Operands: [stop, restart, kill, enable, disable, mask]
  condition: control
level: medium
cgwarden:
  score: 10
  message: Changes which services run on this host.
  examples:
    match:
      - {CommandLine: systemctl restart nginx}
    ignore:
      - {CommandLine: systemctl status nginx}
---
title: Mail sent
id: e9274f4e-f3df-4a04-bb2f-5f81a5e5cae5
name: send-mail
author: cgwarden
tags: [attack.exfiltration, attack.t1048.003]
logsource: {product: linux, category: process_creation}
detection:
  mailer: {Program: [sendmail, mail, mailx, s-nail, mutt, neomutt, msmtp, ssmtp, swaks, git-send-email]}
  curl: {Program: curl, Argv|contains: ['smtp://', 'smtps://']}
  help: {Arguments: [--version, -V, --help, -h]}
  condition: (mailer or curl) and not help
level: medium
cgwarden:
  action: pause
  message: Sends mail, which cannot be called back.
  examples:
    match:
      - {CommandLine: 'mail -s report all@example.com'}
      - {CommandLine: /usr/sbin/sendmail -t}
    ignore:
      - {CommandLine: grep -r sendmail django/core/mail}
---
title: Connection to a mail server
id: 7d0514d1-0229-4160-8cfc-d55f2b4dacb8
name: mail-connection
author: cgwarden
tags: [attack.exfiltration, attack.t1048.003]
logsource: {product: linux, category: network_connection}
detection:
  smtp: {DestinationPort: [25, 465, 587]}
  test_server: {DestinationIp|cidr: [127.0.0.0/8, '::1/128']}
  condition: smtp and not test_server
level: medium
cgwarden:
  action: pause
  message: Talks to a mail server. Mail cannot be called back.
  examples:
    match:
      - {DestinationIp: 203.0.113.25, DestinationPort: 587}
    ignore:
      - {DestinationIp: 127.0.0.1, DestinationPort: 25}
---
title: Write to system configuration
id: 0a8c4904-ec41-464c-9f54-cb077f88d5c7
name: system-config-write
author: cgwarden
tags: [attack.persistence, attack.impact, attack.t1565.001]
logsource: {product: linux, category: file_modification}
detection:
  system:
    - TargetFilename|startswith: [/etc/, /usr/local/etc/, /boot/, /proc/sys/]
    - {Kind: rename, SourceFilename|startswith: [/etc/, /usr/local/etc/, /boot/]}
  condition: system
level: high
cgwarden:
  score: 10
  message: Changes how the whole host or one of its services behaves.
  examples:
    match:
      - {TargetFilename: /etc/nginx/nginx.conf}
      - {Kind: delete, TargetFilename: /etc/hosts}
    ignore:
      - {TargetFilename: /work/app/etc/app.conf}
---
title: Write to production configuration
id: 96b47863-0566-47e0-83ad-7211a97ee560
name: production-config-write
author: cgwarden
tags: [attack.impact, attack.t1565.001]
logsource: {product: linux, category: file_modification}
detection:
  production:
    TargetFilename|re: '[/._-]prod(uction)?([/._-].*)?\.(ya?ml|json|toml|ini|conf|cfg|env|properties|tf|tfvars)$|/\.env\.prod(uction)?$|/(settings|environments)/prod(uction)?\.(py|rb)$'
  copy:
    - Program: [git, tar, unzip]
    - TargetFilename|contains: [/node_modules/, /site-packages/]
  condition: production and not copy
level: medium
cgwarden:
  score: 10
  message: Changes a file that, by its name, configures production.
  examples:
    match:
      - {TargetFilename: /srv/app/config/production.yaml}
      - {TargetFilename: /srv/infra/prod/main.tf}
      - {TargetFilename: /srv/app/.env.production}
    ignore:
      - {TargetFilename: /srv/app/config/products.yaml}
      - {TargetFilename: /srv/app/node_modules/react/production.json}
