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

hooks:
  shell_tools: [run_shell_command]
  events: {BeforeAgent: prompt, BeforeTool: call, AfterTool: result}
  fields: {event: hook_event_name, name: tool_name, input: tool_input, prompt: prompt,
           result: tool_response.llmContent, error: tool_response.error}
  time_limit: 5m
  replies:
    refusal: '{"decision": "deny", "reason": ${text}}'
    remark: '{"hookSpecificOutput": {"hookEventName": ${event}, "additionalContext": ${text}}}'
    # It drops the context of a call that failed, but a reason takes the place of the error.
    remark_after_error: '{"decision": "deny", "reason": ${text}}'
  launch:
    variable: GEMINI_CLI_SYSTEM_DEFAULTS_PATH
    default_file: /etc/gemini-cli/system-defaults.json
    # A call whose hook times out goes on, so the hook has a week.
    settings:
      hooks:
        BeforeAgent: &hook [{hooks: [{type: command, command: "${command}", timeout: 604800000}]}]
        BeforeTool: *hook
        AfterTool: *hook
