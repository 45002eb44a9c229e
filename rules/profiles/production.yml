description: For live systems. File changes wait for the rules too, and a person reviews what leaves a mark.
extends: standard
half_life: 30m
gate: [exec, connect, write, delete]
rules:
  system-config-write: pause
  production-config-write: pause
  git-push: pause
  package-publish: pause
  send-mail: pause
  deploy-change: pause
  ssh-agent-socket: pause
  dbus-socket: pause
  git-hook-write: pause
  agent-instructions-write: pause
  service-control: pause
  cut-command-line: pause
  exec-mismatch: suspend
