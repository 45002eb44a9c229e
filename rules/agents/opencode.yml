title: opencode
programs: [opencode, opencode.exe, opencode-ai]

housekeeping:
  - rules: [agent-unattended]
  # It adds "$schema" to its configuration.
  - rules: [agent-permissions-write]
    paths: ["**/opencode.json", "**/opencode.jsonc"]
  - rules: [dotenv-read]
  # It installs its plugins from the npm registry, in the background.
  - rules: [credential-read]
    paths: ["**/.npmrc"]
    when: always

hooks:
  shell_tools: [bash]
  time_limit: 2m
  launch:
    plugin: opencode-plugin.js
    variable: OPENCODE_CONFIG_CONTENT
    settings: {plugin: ["file://${folder}/opencode-plugin.js"]}
