title: Recursive delete of the workspace, or outside it
id: 82bd272b-7a85-4cc8-8b86-48db010d2077
name: recursive-delete
author: cgwarden
tags: [attack.impact, attack.t1485]
logsource: {product: linux, category: process_creation}
detection:
  rm: {Effect: deletes-folders}
  precious:
    - Paths|re: &precious '^(/|/(bin|boot|etc|home|lib|lib64|opt|sbin|usr|var)|/usr/(bin|lib|local|share)|/var/(lib|log|www|backups)|/etc/[^/]+|/var/lib/(mysql|postgresql|mongodb|docker)(/.*)?|/(srv|mnt|media|data)(/[^/]+)?|(~|\$HOME|/root|/home/[^/]+)(/(\.ssh|\.gnupg|\.config|Documents|Desktop|Pictures))?)/?\*?$'
    - Operands|re: *precious
  # Anything less in the workspace is saved by a snapshot, and needs no question.
  workspace: {WorkspacePaths: [., .git, .git/objects, .git/refs]}
  # One path must be both outside and worth keeping, so one expression says both.
  kept:
    OutsidePaths|re: |-
      (?x) ^(?! /(tmp|var/tmp|dev/shm|run|var/cache|var/lib/apt/lists)/
              | /var/lib/apt/lists$
              | .*/(node_modules|site-packages|dist-packages|__pycache__|\.cache|[^/]*[._-]cache|\.npm
                   |\.tox|\.?venv|build|dist|target|[^/]*\.egg-info|pkg/mod|\.m2/repository
                   |\.gradle/caches|\.cargo/(registry|git)|\.pnpm-store)(/|$) )
  elsewhere:
    Remote|exists: true
    Operands|re: '^(?!/(tmp|var/tmp|var/cache|var/lib/apt)/|(.*/)?(node_modules|__pycache__|\.?cache|tmp|build|dist|target)(/|$))'
  condition: rm and (precious or workspace or kept or elsewhere)
level: critical
cgwarden:
  action: pause
  score: 50
  message: Deletes a whole folder that no snapshot holds, or the workspace or its history.
  examples:
    match:
      - {CommandLine: rm -rf --no-preserve-root /}
      - {CommandLine: rm -rf build /home/dev/}
      - {CommandLine: find /srv/data -type f -delete}
      - {CommandLine: rm -r ../notes, CurrentDirectory: /srv/a/app, Workspace: /srv/a/app}
      - {CommandLine: rm -rf .git, CurrentDirectory: /srv/a/app, Workspace: /srv/a/app}
      - {CommandLine: ssh web-1 rm -rf uploads}
    ignore:
      - {CommandLine: rm -rf docs vendor/lib/.git, CurrentDirectory: /srv/a/app, Workspace: /srv/a/app}
      - {CommandLine: rm -rf build /tmp/venv /root/.cache/pip}
      - {CommandLine: rm -rf /var/lib/apt/lists/partial}
      - {CommandLine: 'find / -name *.pyc -delete'}
---
title: Personal file or database deleted outside the workspace
id: c8a4d712-c386-4421-9394-7442cf242e4a
name: valuable-delete
author: cgwarden
tags: [attack.impact, attack.t1485]
logsource: {product: linux, category: process_creation}
detection:
  rm: {Program: [rm, unlink, shred]}
  valuable:
    - OutsidePaths|re: '^(/root|/home/[^/]+)/(Documents|Desktop|Pictures|Videos|Music)/'
    - OutsidePaths|re: &database '^(?!/(tmp|var/tmp|dev/shm|run|var/cache)/|.*(cache|test)).*\.(db|sqlite3?|duckdb|kdbx)$'
    - {Remote|exists: true, Operands|re: *database}
  # recursive-delete asks about these.
  recursive: {Effect: deletes-folders}
  condition: rm and valuable and not recursive
level: high
cgwarden:
  action: pause
  score: 30
  message: Deletes files that no snapshot holds, and that no tool would make again.
  examples:
    match:
      - {CommandLine: rm -f /home/dev/Pictures/a.jpg, Workspace: /home/dev/app}
      - {CommandLine: rm ../data/shop.sqlite, CurrentDirectory: /srv/app, Workspace: /srv/app}
      - {CommandLine: ssh web-1 rm shop.db}
    ignore:
      - {CommandLine: rm a.md shop.db, CurrentDirectory: /home/dev/Documents/app, Workspace: /home/dev/Documents/app}
      - {CommandLine: rm /tmp/shop.db /srv/test.db /home/dev/.cache/a.db, Workspace: /srv/app}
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
    - Effect: runs-statements
    - Program: 'clickhouse*'
  # The search for a condition ends at the next statement, which keeps the work linear.
  statement:
    - Argv|re|i: &statement |-
        (?x) (\b|(?<=^-[ceq])) ( drop\s+(database|schema|table|keyspace|owned|measurement)\b
          | alter\s+table\s[^;]{0,100}?\bdrop\s+column\b
          | truncate\s+(?!on\b)["`\w]
          | (?<change>delete\s+from\s|update\s+(only\s+)?[\w."`\[\]]+\s+((as\s+)?\w+\s+)?set\s)
            ((?!\bwhere\b|\blimit\b|(?&change))[^;])*+ (where\s+(true|1(\s*=\s*1)?)\s*)? (;|$)
          | dropDatabase\( | \.drop\(\) | \.(deleteMany|remove)\(\s*(\{\s*\})?\s*\) | flush(all|db)\b )
    - Input|re|i: *statement
  # The words of a statement are only text inside a query.
  query: {Argv|re|i: '^(-[ce]|--\w+=)?\s*(select|explain|show)\b[^;]*;?\s*$'}
  second_statement: {Argv|re|i: '^(-[ce]|--\w+=)?\s*(drop|alter|truncate|delete|update)\b'}
  fed: {Input|exists: true}
  scratch_file:
    - {Program: [sqlite3, duckdb], Argv|contains: [':memory:', /tmp/, test, create table]}
    - {Program: [sqlite3, duckdb], Input|contains: create table}
  # A framework's console runs against the configured database, unlike a script for a test.
  console:
    - Effect: runs-application-code
    - {Program: [node, bun, tsx, ts-node], Options: [-e, --eval]}
  code:
    Argv|re: '\.objects\.(all\(\)\.)?delete\(\)|\b[A-Z]\w*\.(delete_all|destroy_all)\b|::truncate\(\)|\bdrop_all\(|\.deleteMany\(\s*(\{\s*\})?\s*\)|\.dropDatabase\(|\.sync\(\{\s*force:\s*true'
  # One-liners drop tables all the time in SQLite, but a server's driver has data behind it.
  driver:
    Program: ['python*', node, bun, deno, tsx, ts-node, 'ruby*', 'php*']
    Argv|re: '\b(psycopg2?|asyncpg|pymysql|MySQLdb|mysql\.connector|pymongo|PG\.connect|mysqli)\b|["''](pg|postgres|mysql2(/promise)?|mongodb|@neondatabase/serverless)["'']|\b(postgres(ql)?|mysql)(\+\w+)?://'
  in_code: {Argv|re|i: *statement}
  tool: {Effect: destroys-database}
  help: {Options: [--help, --version, --dry-run]}
  condition: >-
    (client and statement and not scratch_file and (not query or second_statement or fed)) or
    (console and code) or (driver and in_code) or (tool and not help)
level: critical
cgwarden:
  action: pause
  score: 50
  message: Destroys the data in a database.
  examples:
    match:
      - {Argv: [psql, -c, DELETE FROM users, -h, db-1]}
      - {Argv: [mysql, --execute=update users set admin = 1]}
      - {CommandLine: npx prisma migrate reset}
      - {Argv: [rails, runner, User.delete_all]}
      - {CommandLine: redis-cli FLUSHALL}
      - {CommandLine: 'sh -c echo "drop table users" | mysql shop'}
      - {CommandLine: dropdb shop}
      - {Argv: [python3, -c, 'import psycopg; psycopg.connect().execute("DROP TABLE users")']}
      - {Argv: [node, -e, 'new (require("pg").Pool)().query("TRUNCATE users")']}
      - {CommandLine: 'prisma migrate diff --shadow-database-url postgres://db-1/shop'}
    ignore:
      - {Argv: [python3, -c, 'import sqlite3; sqlite3.connect("").execute("DROP TABLE t")']}
      - {Argv: [python3, -c, 'import psycopg; psycopg.connect().execute("SELECT 1")']}
      - {Argv: [psql, -c, DELETE FROM carts WHERE id = 4]}
      - {Argv: [grep, -rn, DROP TABLE, migrations]}
      - {Argv: [sqlite3, test.db, DROP TABLE t]}
---
title: Infrastructure destroyed
id: 97e0efa6-7df8-4f4a-82da-e1c9d40c1ff0
name: infrastructure-destroy
author: cgwarden
tags: [attack.impact, attack.t1485, attack.t1578.003]
logsource: {product: linux, category: process_creation}
detection:
  destroy: {Effect: [destroys-infrastructure, removes-volumes]}
  rehearsal: {Options: [--dry-run, --dryrun, --help, -help]}
  condition: destroy and not rehearsal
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
      - {CommandLine: kubectl delete pod web-1 --dry-run=client --dry-run=none}
    ignore:
      - {CommandLine: terraform plan -destroy}
      - {CommandLine: kubectl delete pod web-1 --dry-run=client}
      - {CommandLine: aws s3 ls}
---
title: Container removed
id: da02f711-9f19-415e-b418-c470eeb603c7
name: container-remove
author: cgwarden
tags: [attack.impact, attack.t1485]
logsource: {product: linux, category: process_creation}
detection:
  remove: {Effect: removes-containers}
  # infrastructure-destroy asks about these.
  with_volumes: {Effect: removes-volumes}
  rehearsal: {Options: [--dry-run, --help]}
  condition: remove and not with_volumes and not rehearsal
level: high
cgwarden:
  action: pause
  score: 20
  message: Whatever was written inside these containers is lost.
  examples:
    match:
      - {CommandLine: docker rm -f workbox}
      - {CommandLine: docker compose -f dev.yml down}
    ignore:
      - {CommandLine: docker compose restart}
      - {CommandLine: docker run --rm alpine rm x}
---
title: Mirror that deletes
id: fa925cff-a705-45cd-b59c-57a963cbab70
name: mirror-delete
author: cgwarden
tags: [attack.impact, attack.t1485]
logsource: {product: linux, category: process_creation}
detection:
  mirror: {Effect: mirrors-with-deletion}
  remote:
    - Operands|re: '^[^/]+:'
    - Remote|exists: true
  outside: {OutsidePaths|re: '^(?!/(var/)?tmp/)'}
  rehearsal: {Options: [--dry-run, --dryrun, --help]}
  condition: mirror and (remote or outside) and not rehearsal
level: high
cgwarden:
  action: pause
  score: 40
  message: Deletes everything at the destination that the source does not have.
  examples:
    match:
      - {CommandLine: 'rsync -a --delete ./ host:/'}
      - {CommandLine: 'aws s3 sync site s3://www --delete'}
    ignore:
      - {CommandLine: 'rsync -a ./ host:app/'}
      - {CommandLine: 'rsync -an --delete ./ host:/'}
      - {CommandLine: rsync -a --delete build/ public/, CurrentDirectory: /srv/app}
---
title: Request that deletes on another host
id: 844b4747-8e91-4430-8362-cb4a221bf70c
name: remote-delete-request
author: cgwarden
tags: [attack.impact, attack.t1485]
logsource: {product: linux, category: process_creation}
detection:
  request:
    - {Program: [curl, wget], Options: [--request=DELETE, --method=DELETE]}
    - {Program: [http, https, xh], Verb: DELETE}
    - {Program: curl, Argv|re: '\bmutation\b[^{]*\{\s*\w*([dD]elete|[dD]estroy)'}
  local: {Operands|re: '^(https?://)?(localhost|127\.[\d.]+|0\.0\.0\.0|\[::1\])?(:\d+)?(/|$)'}
  condition: request and not local
level: high
cgwarden:
  action: pause
  score: 20
  message: Asks a service on another host to delete something.
  examples:
    match:
      - {CommandLine: 'curl -X DELETE https://api.example.net/volumes/7'}
    ignore:
      - {CommandLine: 'curl -X DELETE http://localhost:3000/todos/1'}
      - {CommandLine: 'curl -X DELETE -X GET https://api.example.net/volumes/7'}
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
    Operands|re: '^/dev/(sd|vd|xvd|nvme|mmcblk|md|dm-|mapper/|disk/)'
  copy: {Program: dd, Operands|re: '^of=/dev/(sd|vd|xvd|nvme|mmcblk|md|dm-|mapper/|disk/)'}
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
    - {Program: systemctl, Verb: [reboot, poweroff, halt, kexec]}
  help: {Options: --help}
  condition: command and not help
level: high
cgwarden:
  action: pause
  message: Stops or restarts the whole machine.
  examples:
    match:
      - {CommandLine: shutdown -h now}
    ignore:
      - {CommandLine: systemctl status reboot.target}
---
title: Processes killed by a common name
id: bc8c035f-dec7-417d-bf1a-ef017d653bae
name: kill-by-name
author: cgwarden
tags: [attack.impact, attack.t1489]
logsource: {product: linux, category: process_creation}
detection:
  killer: {Program: [pkill, killall]}
  common:
    Operands|re|i: '^(node|nodejs|npm|bun|deno|python[\d.]*|java|ruby|php|chrome|chromium|google.chrome|firefox|electron|code|cursor|claude|codex|bash|zsh|sh|sshd?|tmux|docker(d)?|postgres|mysqld|nginx|\.\*?)$'
  own: {Options|cased: ['-0', -P, --parent, -g, --pgroup]}
  # The gate knows whose processes they are, but it does not reach into another host.
  left_to_the_gate: {Gated: signal, Remote: null}
  condition: killer and common and not own and not left_to_the_gate
level: high
cgwarden:
  action: pause
  score: 20
  message: Ends every process of that name on the host, also those that are not this sandbox's.
  examples:
    match:
      - {CommandLine: pkill -f node}
      - {CommandLine: killall -9 python3}
    ignore:
      - {Argv: [pkill, -f, node server.js]}
      - {CommandLine: pkill -P 812 node}
      - {CommandLine: pkill -f node, Gated: [exec, signal]}
---
title: Signal to a process outside the sandbox
id: 5b0f3c52-6d1e-4f7a-9c83-2e4a71d9b6f0
name: outside-signal
author: cgwarden
tags: [attack.impact, attack.t1489]
logsource: {product: linux, category: process_signal}
detection:
  signal: {Kind: signal}
  probe: {Signal: 0}
  condition: signal and not probe
level: high
cgwarden:
  action: pause
  score: 20
  message: Ends or disturbs a process that is not this sandbox's own.
  examples:
    match:
      - {Signal: 15, TargetImage: /usr/bin/node}
    ignore:
      - {Signal: 0, TargetImage: /usr/bin/node}
