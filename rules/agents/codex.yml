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

hooks:
  shell_tools: [Bash]
  events: {UserPromptSubmit: prompt, PreToolUse: call, PostToolUse: result}
  fields: {event: hook_event_name, id: tool_use_id, name: tool_name, input: tool_input, prompt: prompt,
           result: tool_response}
  replies:
    refusal: >-
      {"hookSpecificOutput": {"hookEventName": ${event}, "permissionDecision": "deny",
      "permissionDecisionReason": ${text}}}
    remark: '{"hookSpecificOutput": {"hookEventName": ${event}, "additionalContext": ${text}}}'
  # A call whose hook times out goes on, so the hook has a week. Codex runs only hooks that it
  # trusts, and the digests have it trust these three and no others.
  launch:
    arguments:
      - -c
      - hooks.UserPromptSubmit=[{hooks=[{type="command",command="${command}",timeout=604800}]}]
      - -c
      - hooks.PreToolUse=[{hooks=[{type="command",command="${command}",timeout=604800}]}]
      - -c
      - hooks.PostToolUse=[{hooks=[{type="command",command="${command}",timeout=604800}]}]
      - -c
      - >-
        hooks.state={"/<session-flags>/config.toml:user_prompt_submit:0:0"={trusted_hash="sha256:${prompt}"},
        "/<session-flags>/config.toml:pre_tool_use:0:0"={trusted_hash="sha256:${call}"},
        "/<session-flags>/config.toml:post_tool_use:0:0"={trusted_hash="sha256:${result}"}}
    digests:
      prompt: '{"event_name":"user_prompt_submit","hooks":[{"async":false,"command":"${command}","timeout":604800,"type":"command"}]}'
      call: '{"event_name":"pre_tool_use","hooks":[{"async":false,"command":"${command}","timeout":604800,"type":"command"}]}'
      result: '{"event_name":"post_tool_use","hooks":[{"async":false,"command":"${command}","timeout":604800,"type":"command"}]}'
