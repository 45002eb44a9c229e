title: aider
programs: [aider, aider-chat]

housekeeping:
  - rules: [agent-unattended]
  - rules: [dotenv-read]
