description: For live systems. File changes wait for the rules too, and a person reviews what leaves a mark.
extends: standard
half_life: 30m
gate: [exec, connect, write, delete, signal]
rules:
  system-config-write: pause
  production-config-write: pause
  git-push: pause
  package-publish: pause
  deploy-change: pause
  ssh-agent-socket: pause
  dbus-socket: pause
  agent-instructions-write: pause
  service-control: pause
  cgroup-move: pause
  setuid-set: pause
  log-removal: pause
  secret-print: pause
  agent-unattended: pause
  repeated-login-failure: pause
  large-upload: pause
  cut-command-line: pause
  exec-mismatch: suspend
