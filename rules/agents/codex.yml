title: Codex
programs: [codex, codex.js, "codex-*-linux-*", codex-linux-sandbox, codex-code-mode-host]

server:
  arguments: [--no-daemon]
  sockets: ["**/codex-daemon-*/*", "**/app-server-control/*.sock"]

shell:
  # One shell restores a snapshot of the user's environment, and then becomes the next, which has
  # the bare command.
  outer: '__CODEX_SNAPSHOT_\w+=.*?\nexec (?&word) -l?c (?<quoted>(?&word))'
  wrapper: '(?<command>(?!__CODEX_).*)'
  helpers: [bwrap]
  # It makes that snapshot, and tries it.
  own:
    - 'if \[ -z "\$\{BASH_ENV-\}" \] .*compgen -e.*'
    - 'set -e; \. "[^"$`]*/shell_snapshots/[^"$`]*"'

housekeeping:
  - rules: [agent-unattended]
  # It saves the answers to its first dialogues, such as whether to trust the folder, after it has
  # been online. The model's tool for files never renames one.
  - rules: [agent-permissions-write]
    paths: ["**/.codex/config.toml"]
    renamed_from: ["**/.codex/.tmp*"]
    when: before-commands
  - rules: [credential-read]
    paths: ["**/.codex/auth.json"]
    when: always
  # It asks the desktop for its keyring.
  - rules: [dbus-socket]
    when: always
  - rules: [allow-write]
    paths: ["/newroot/dev/*", "/proc/*/?id_map", "/proc/*/setgroups"]
    by: helpers
    when: always
