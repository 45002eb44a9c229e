title: Gemini CLI
programs: [gemini, gemini.js, gemini-cli]

shell:
  wrapper: >-
    shopt -u promptvars[a-z ]*; _bgpids_file=(?&word)\n\(\n\ \ trap 'jobs -p > "\$_bgpids_file"'
    EXIT\n(?<command>.*)\n\)\n__code=\$\?\nexit \$__code
  # With its own sandbox on, this hands bubblewrap its arguments.
  outer: 'bpf_path="\$1"; args_path="\$2"; shift 2; exec bwrap [^;&|]*'
  helpers: [bwrap]

housekeeping:
  - rules: [agent-unattended]
  - rules: [agent-permissions-write]
    paths: ["**/.gemini/settings.json"]
  - rules: [dotenv-read]
  - rules: [credential-read]
    paths: ["**/.gemini/oauth_creds.json"]
    when: always
  # It asks the desktop for its keyring.
  - rules: [dbus-socket]
    when: always
  - rules: [allow-write]
    paths: ["/newroot/dev/*", "/proc/*/?id_map", "/proc/*/setgroups"]
    by: helpers
    when: always
