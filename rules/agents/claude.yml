title: Claude Code
programs: [claude, claude.exe, claude-code, "**/claude/versions/*"]

server:
  # With this, "claude --bg" is refused instead of being handed to the shared server.
  environment: {CLAUDE_CODE_DISABLE_AGENT_VIEW: "1"}
  sockets: ["**/cc-daemon-*/**"]

shell:
  wrapper: >-
    (?:exec 3<&- |source |export |shopt |\\builtin |\{ ).*?&& eval (?<quoted>(?&word))(?: < /dev/null)?
    && pwd -P >\| (?&word)
  # With its own sandbox on: a supervisor, then bubblewrap, then two shells that start a proxy.
  outer:
    - '\{ unset -f command && TMOUT= command read -r claude_start_line .*'
    - '\S*/(?:ba|z)sh -c (?<quoted>(?&word))'
    - '(?:_srt_sock|SRT_\w+|ARGV0)=.*? -c (?<quoted>(?&word))'
  helpers: [bwrap]
  # It reads its environment, and makes a snapshot of the user's login shell.
  own:
    - '\{ ''eval'' .* && env'
    - '\s*\\builtin echo ''--- claude-code-snapshot-started ---''.*'
    - '.*&& eval ''\\builtin echo; if \\builtin test .*--- claude-code-env-keys ---.*'

housekeeping:
  - rules: [agent-unattended]
  - rules: [agent-permissions-write]
    paths: ["**/.claude/settings.json", "**/.claude/settings.local.json"]
  # It keeps counters here all session long. The model's Write and Edit tools reach every file
  # through a descriptor of its folder, which tells them apart.
  - rules: [agent-state-write]
    paths: ["**/.claude.json"]
    except: ["/proc/*/fd/**"]
    when: always
  - rules: [credential-read]
    paths: ["**/.claude/.credentials.json"]
    when: always
  # To make a file read-only inside its sandbox, bubblewrap first creates an empty one to mount on.
  - rules: ["*"]
    paths: ["/newroot/**", "/proc/*/?id_map", "/proc/*/setgroups", /proc/sys/user/max_user_namespaces]
    by: helpers
    when: always

hooks:
  shell_tools: [Bash]
  events: {UserPromptSubmit: prompt, PreToolUse: call, PostToolUse: result, PostToolUseFailure: result}
  fields: {event: hook_event_name, id: tool_use_id, name: tool_name, input: tool_input, prompt: prompt,
           result: [tool_response, error], timeout_ms: tool_input.timeout}
  time_limit: 2m
  replies:
    refusal: >-
      {"hookSpecificOutput": {"hookEventName": ${event}, "permissionDecision": "deny",
      "permissionDecisionReason": ${text}}}
    remark: '{"hookSpecificOutput": {"hookEventName": ${event}, "additionalContext": ${text}}}'
  launch:
    paths: {CLAUDE_CODE_PLUGIN_DIRS: "${folder}/cgwarden"}
    # A call whose hook times out goes on, so the hook has a week.
    files:
      cgwarden/hooks/hooks.json: |
        {"hooks": {
          "UserPromptSubmit": [{"hooks": [{"type": "command", "command": "${command}", "timeout": 604800}]}],
          "PreToolUse": [{"hooks": [{"type": "command", "command": "${command}", "timeout": 604800}]}],
          "PostToolUse": [{"hooks": [{"type": "command", "command": "${command}", "timeout": 604800}]}],
          "PostToolUseFailure": [{"hooks": [{"type": "command", "command": "${command}", "timeout": 604800}]}]
        }}
