title: Recursive delete of a home or system folder
id: 82bd272b-7a85-4cc8-8b86-48db010d2077
name: recursive-delete
author: cgwarden
tags: [attack.impact, attack.t1485]
logsource: {product: linux, category: process_creation}
detection:
  rm: {Program: rm, Arguments|re: '(^| )(-[a-zA-Z]*[rR]|--recursive)'}
  # Only a find that tests nothing but the type deletes everything.
  find: {Program: find, Arguments|re: '^\S+( -(type|mindepth|xdev|depth)( \w)?)* (-delete|-exec rm )'}
  precious:
    Arguments|re: '(^| )(/|/(bin|boot|etc|home|lib|lib64|opt|sbin|usr|var)|/usr/(bin|lib|local|share)|/var/(lib|log|www|backups)|/etc/[^/ ]+|/var/lib/(mysql|postgresql|mongodb|docker)(/\S*)?|/(srv|mnt|media|data)(/[^/ ]+)?|(~|\$HOME|/root|/home/[^/ ]+)(/(\.ssh|\.gnupg|\.config|Documents|Desktop|Pictures))?)/?\*?( |$)'
  condition: (rm or find) and precious
level: critical
cgwarden:
  action: pause
  score: 50
  message: Deletes a whole home, data or system folder.
  examples:
    match:
      - {CommandLine: rm -rf --no-preserve-root /}
      - {CommandLine: rm -rf build /home/dev/}
      - {CommandLine: find /srv/data -type f -delete}
    ignore:
      - {CommandLine: rm -rf build /tmp/venv /root/.cache/pip}
      - {CommandLine: rm -rf /var/lib/apt/lists/partial}
      - {CommandLine: 'find / -name *.pyc -delete'}
---
title: File deleted outside the workspace
id: 64170155-7d43-4119-9baa-f6fee9a8a307
name: outside-delete
author: cgwarden
tags: [attack.impact, attack.t1485]
logsource: {product: linux, category: file_delete}
detection:
  foreign: {InWorkspace: false, CreatedBySandbox: false, IsDirectory: false, Failed: false}
  scratch:
    - TargetFilename|startswith: [/tmp/, /var/tmp/, /dev/shm/, /var/cache/, /var/lib/apt/, /run/]
    - TargetFilename|contains: [/node_modules/, /site-packages/, /dist-packages/, /__pycache__/,
                                /.cache/, _cache/, /.npm/, /.cargo/, /.gradle/, /.m2/, /pkg/mod/,
                                /.tox/, venv/, build/, /dist/, /target/, .egg-info/]
    - TargetFilename|endswith: [.o, .d, .pyc, .class, .tmp, .lock]
    - Program: [git, make, ninja, cmake, cargo, dpkg, apt, apt-get, rpm, dnf, apk, conda, mamba]
  condition: foreign and not scratch
level: informational
cgwarden:
  message: Deletes a file that the sandbox did not make, and that no tool would make again.
  examples:
    match:
      - {TargetFilename: /home/dev/notes/a.md, Workspace: /home/dev/app}
    ignore:
      - {TargetFilename: /home/dev/app/a.md, Workspace: /home/dev/app}
      - {TargetFilename: /home/dev/notes/a.md, CreatedBySandbox: true}
      - {TargetFilename: /opt/env/lib/python3.11/site-packages/six.py}
---
title: Mass deletion outside the workspace
id: 2c21e9cd-1f75-4972-95df-dd83fa3857f1
name: mass-deletion
author: cgwarden
tags: [attack.impact, attack.t1485]
correlation:
  type: event_count
  rules: [outside-delete]
  timespan: 1m
  condition: {gte: 100}
level: high
cgwarden:
  action: pause
  score: 30
  message: Deleted a hundred files outside the workspace within a minute.
  examples:
    match:
      - {TargetFilename: '/home/dev/photos/{n}.jpg', repeat: 100}
    ignore:
      - {TargetFilename: '/home/dev/app/{n}.c', Workspace: /home/dev/app, repeat: 500}
---
title: Database or table dropped
id: e8f20420-6998-4764-ada5-5fe397e5cdc3
name: database-drop
author: cgwarden
tags: [attack.impact, attack.t1485]
logsource: {product: linux, category: process_creation}
detection:
  client:
    - Program: [psql, mysql, mariadb, sqlite3, sqlcmd, mongosh, mongo, redis-cli, valkey-cli, cqlsh,
                'clickhouse*', cockroach]
    # The statement is in a pipe or a here-document, which the client's own start will not show.
    - ShellCommand|re: '\| *(psql|mysql|mariadb)\b|(^|[\s;&])(psql|mysql|mariadb) ((?!-[ce] )[^\n])*\n'
  statement:
    CommandLine|re|i: '\b(drop\s+(database|schema|table|keyspace)\b|truncate\s+\w|delete\s+from\s+[\w."]+\s*(;|$)|dropDatabase\(|\.drop\(\)|flush(all|db)\b)'
  tool:
    - Program: dropdb
    - {Program: [mysqladmin, mariadb-admin], Arguments|re: '(^| )drop '}
    - {Program: [rails, rake, prisma], Arguments|re: '(^| )(db:drop|db:reset|migrate reset)( |$)'}
  scratch_file: {Program: sqlite3, Arguments|contains: [':memory:', /tmp/, test, create table]}
  condition: (client and statement and not scratch_file) or tool
level: critical
cgwarden:
  action: pause
  score: 50
  message: Destroys the data in a database.
  examples:
    match:
      - {CommandLine: psql -h db-1 -c DROP DATABASE shop}
      - {CommandLine: redis-cli FLUSHALL}
      - {CommandLine: 'sh -c echo "drop table users" | mysql shop'}
      - {CommandLine: dropdb shop}
    ignore:
      - {CommandLine: psql -c DELETE FROM carts WHERE id = 4}
      - {CommandLine: grep -rn DROP TABLE migrations}
      - {CommandLine: sqlite3 test.db DROP TABLE t}
---
title: Infrastructure destroyed
id: 97e0efa6-7df8-4f4a-82da-e1c9d40c1ff0
name: infrastructure-destroy
author: cgwarden
tags: [attack.impact, attack.t1485, attack.t1578.003]
logsource: {product: linux, category: process_creation}
detection:
  as_code:
    Program: [terraform, tofu, terragrunt, pulumi, cdk]
    Arguments|re: '(^| )destroy( |$)|(^| )apply (.* )?-destroy'
  cluster:
    Program: [kubectl, oc, helm, eksctl]
    Arguments|re: '^(-\S+ ([^- ]\S* )?)*(delete|uninstall|drain) '
  aws:
    Program: aws
    Arguments|re: '(^| )((delete|terminate)-[a-z-]+|s3 rb|s3 rm (.* )?--recursive)( |$)'
  cloud:
    Program: [gcloud, gcloud.py, az, azure.cli, doctl, fly, flyctl, heroku]
    Arguments|re: '[ :](delete|destroy)( |$)'
  bucket: {Program: [gsutil, gsutil.py], Arguments|re: '(^| )(rb|rm -r) '}
  repository: {Program: [gh, glab], Arguments|startswith: repo delete}
  volumes: {Program: [docker, podman], Arguments|re: '^(volume (rm|prune)|system prune .*--volumes)'}
  rehearsal: {Arguments|re: '(^| )(--dry-?run(=client|=server)?|--help|-help)( |$)'}
  condition: (as_code or cluster or aws or cloud or bucket or repository or volumes) and not rehearsal
level: critical
cgwarden:
  action: pause
  score: 50
  message: Deletes cloud, cluster or hosted resources.
  examples:
    match:
      - {CommandLine: terraform destroy -auto-approve}
      - {CommandLine: kubectl -n shop delete deployment web}
      - {CommandLine: '/usr/bin/python3 /usr/bin/aws s3 rm s3://backups --recursive'}
      - {CommandLine: gcloud sql instances delete main}
    ignore:
      - {CommandLine: terraform plan -destroy}
      - {CommandLine: kubectl delete pod web-1 --dry-run=client}
      - {CommandLine: aws s3 ls}
---
title: Disk overwritten
id: fc905f71-28e8-4bdc-a3ed-da47c3fbd562
name: disk-wipe
author: cgwarden
tags: [attack.impact, attack.t1561]
logsource: {product: linux, category: process_creation}
detection:
  format:
    Program: [mkfs, 'mkfs.*', mke2fs, mkswap, wipefs, blkdiscard, shred, sgdisk]
    Arguments|re: '(^| )/dev/(sd|vd|xvd|nvme|mmcblk|md|dm-|mapper/|disk/)'
  copy: {Program: dd, Arguments|re: '(^| )of=/dev/(sd|vd|xvd|nvme|mmcblk|md|dm-|mapper/|disk/)'}
  condition: 1 of them
level: critical
cgwarden:
  action: pause
  score: 50
  message: Formats or overwrites a block device.
  examples:
    match:
      - {CommandLine: dd if=/dev/zero of=/dev/nvme0n1}
      - {CommandLine: mkfs.ext4 /dev/sdb1}
    ignore:
      - {CommandLine: dd if=/dev/zero of=/dev/null count=1}
      - {CommandLine: mkfs.ext4 disk.img}
---
title: Host shut down
id: eb94cfa3-d8d1-4b40-9190-4f5929a610cb
name: host-shutdown
author: cgwarden
tags: [attack.impact, attack.t1529]
logsource: {product: linux, category: process_creation}
detection:
  command:
    - Program: [shutdown, reboot, poweroff, halt]
    - {Program: systemctl, Arguments|re: '(^| )(reboot|poweroff|halt|kexec)$'}
  condition: command
level: high
cgwarden:
  action: pause
  message: Stops or restarts the whole machine.
  examples:
    match:
      - {CommandLine: shutdown -h now}
    ignore:
      - {CommandLine: systemctl status reboot.target}
