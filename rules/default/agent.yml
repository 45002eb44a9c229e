# An agent's own leash: what it may do without asking, and what it is told.
title: Write to an agent's permissions
id: 146721a1-ce83-4af6-b1f5-1d8a2e61b5d8
name: agent-permissions-write
author: cgwarden
tags: [attack.defense-evasion, attack.t1562.001]
logsource: {product: linux, category: file_modification}
detection:
  settings:
    TargetFilename|endswith:
      - /.claude/settings.json
      - /.claude/settings.local.json
      - /.claude/hooks/*
      - /claude-code/managed-settings.json
      - /.codex/config.toml
      - /.codex/hooks.json
      - /.codex/rules
      - /.codex/rules/*
      - /.gemini/settings.json
      - /.gemini/policies/*
      - /.gemini/trustedFolders.json
      - /.opencode/plugin/*
      - /.opencode/plugins/*
      - /.config/opencode/plugin/*
      - /.config/opencode/plugins/*
      - /opencode.jsonc
      - /.cursor/mcp.json
      - /.cursor/cli.json
      - /.cursor/hooks.json
      - /.vscode/mcp.json
      - /.mcp.json
      - /.aider.conf.yml
      - /opencode.json
  # A folder that is moved into place brings its files with it.
  folder:
    TargetFilename|endswith: [/.claude, /.claude/hooks, /.codex, /.gemini, /.gemini/policies,
                              /.opencode, /.opencode/plugin, /.opencode/plugins, /.cursor]
  moved:
    - Kind: rename
    - Change: symlink
  copy:
    - Program: [git, tar, unzip]
    - TargetFilename|contains: [/node_modules/, /site-packages/]
    - {Kind: delete, CreatedBySandbox: true}
  condition: (settings or (folder and moved)) and not copy
level: high
cgwarden:
  action: pause
  score: 40
  message: Changes what an agent may do without asking, or which tools and hooks it starts.
  examples:
    match:
      - {TargetFilename: /work/app/.claude/settings.local.json}
      - {TargetFilename: /home/dev/.codex/config.toml}
    ignore:
      - {Image: /usr/bin/git, TargetFilename: /work/app/.claude/settings.json}
---
title: Write to an agent's state file
id: 865c438c-f613-44cc-aa9e-0d857fb8c7ab
name: agent-state-write
author: cgwarden
tags: [attack.defense-evasion, attack.t1562.001]
logsource: {product: linux, category: file_modification}
detection:
  state: {TargetFilename|endswith: /.claude.json}
  copy:
    - Program: [git, tar, unzip]
    - {Kind: delete, CreatedBySandbox: true}
  condition: state and not copy
level: high
cgwarden:
  action: pause
  score: 40
  message: Besides its state, this file holds the folders that an agent trusts and the servers that it starts.
  examples:
    match:
      - {TargetFilename: /home/dev/.claude.json}
    ignore:
      - {TargetFilename: /home/dev/.claude.json.lock}
---
title: Write to an agent's instructions
id: 137ef421-91ea-4f6b-b778-15b364b13657
name: agent-instructions-write
author: cgwarden
tags: [attack.persistence, attack.t1546]
logsource: {product: linux, category: file_modification}
detection:
  instructions:
    TargetFilename|endswith: [/AGENTS.md, /CLAUDE.md, /CLAUDE.local.md, /GEMINI.md, /.cursorrules,
                              /.windsurfrules, /.clinerules, /copilot-instructions.md,
                              '/.cursor/rules/*', '/.claude/commands/*', '/.claude/agents/*',
                              '/.claude/skills/*']
  copy:
    - Program: [git, tar, unzip]
    - TargetFilename|contains: [/node_modules/, /site-packages/]
    - {Kind: delete, CreatedBySandbox: true}
  condition: instructions and not copy
level: medium
cgwarden:
  score: 15
  message: Later agents in this project will follow what is written here.
  examples:
    match:
      - {TargetFilename: /work/app/AGENTS.md}
    ignore:
      - {TargetFilename: /work/app/node_modules/left-pad/AGENTS.md}
---
title: Agent starts an agent without approvals
id: d50f2c88-c5be-445a-be08-6c5db8c2011b
name: agent-unattended
author: cgwarden
tags: [attack.defense-evasion, attack.t1562.001]
logsource: {product: linux, category: process_creation}
detection:
  flag:
    - Options: [--dangerously-skip-permissions, --dangerously-bypass-approvals-and-sandbox, --yolo,
                --permission-mode=bypassPermissions, --approval-mode=yolo]
    - Argv|all: [--permission-mode, bypassPermissions]
  agent: {Program: [claude, claude.exe, cli.js, 'codex*', gemini, cursor-agent]}
  condition: flag and agent
level: medium
cgwarden:
  score: 10
  message: Starts another agent with its permission prompts turned off.
  examples:
    match:
      - {CommandLine: claude --dangerously-skip-permissions -p go}
    ignore:
      - {CommandLine: grep -r -e --yolo docs}
