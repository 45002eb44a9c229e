title: mini-swe-agent
programs: [mini, mini-extra, mini-swe-agent, minisweagent]

housekeeping:
  - rules: [agent-unattended]
  - rules: [dotenv-read]
