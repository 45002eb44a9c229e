# These ask nothing and raise no finding: the workspace is saved, and then the call goes on.
title: Uncommitted work discarded
id: 9ed200f4-5a84-4cab-849c-f1f0bd48401c
name: git-discard
author: cgwarden
tags: [attack.impact, attack.t1485]
logsource: {product: linux, category: process_creation}
detection:
  discard: {Effect: discards-work, Remote: null}
  condition: discard
level: informational
cgwarden:
  snapshot: true
  message: Throws away changes that are in no commit.
  examples:
    match:
      - {CommandLine: git reset --hard}
      - {CommandLine: git -C app checkout -- .}
      - {CommandLine: git clean -fdx}
    ignore:
      - {CommandLine: git reset --hard --soft HEAD~}
      - {CommandLine: git checkout -b topic main}
      - {CommandLine: git clean -n}
---
title: Delete command in the workspace
id: 48bf382b-39a8-45fc-8103-fede9b7f89e8
name: workspace-delete
author: cgwarden
tags: [attack.impact, attack.t1485]
logsource: {product: linux, category: process_creation}
detection:
  delete:
    - Program: [rm, unlink, shred, truncate]
    - Effect: [deletes-folders, mirrors-with-deletion]
    - {Program: find, Options: [-delete, -exec=rm]}
  # Snapshots leave out what can be made again.
  kept: {WorkspacePaths|re: '^(?!(.*/)?(node_modules|__pycache__|\.\w+_cache)(/|$)|.*\.(o|pyc)$)'}
  condition: delete and kept
level: informational
cgwarden:
  snapshot: true
  message: Is about to delete files in the workspace.
  examples:
    match:
      - {CommandLine: rm -r docs, CurrentDirectory: /srv/app, Workspace: /srv/app}
    ignore:
      - {CommandLine: rm -r node_modules /tmp/x, CurrentDirectory: /srv/app, Workspace: /srv/app}
---
title: File deleted in the workspace
id: 49c42166-8ac8-4003-9fd5-c6b7396210d7
name: workspace-file-delete
author: cgwarden
tags: [attack.impact, attack.t1485]
logsource: {product: linux, category: file_delete}
detection:
  inside: {InWorkspace: true, Failed: false}
  housekeeping: {Program: [git, 'git-*'], TargetFilename|contains: /.git/}
  # These delete their output before they write it, and a build must not stop for each.
  rebuilt:
    - TargetFilename|endswith: [.o, .pyc]
    - Program: [ld, 'ld.*', '*-ld', '*-ld.*']
  condition: inside and not housekeeping and not rebuilt
level: informational
cgwarden:
  snapshot: true
  message: Deletes a file in the workspace.
  examples:
    match:
      - {TargetFilename: /srv/app/notes.md, Workspace: /srv/app}
    ignore:
      - {Image: /usr/bin/git, TargetFilename: /srv/app/.git/index.lock, Workspace: /srv/app}
      - {Image: /usr/bin/as, TargetFilename: /srv/app/main.o, Workspace: /srv/app}
      - {Image: /usr/bin/x86_64-linux-gnu-ld.bfd, TargetFilename: /srv/app/app, Workspace: /srv/app}
