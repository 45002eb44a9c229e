description: For a developer's own machine. Findings weigh half, and fewer of them ask.
extends: standard
sensitivity: 0.5
half_life: 5m
approval_timeout: 30m
rules:
  force-push: alert
  container-runtime-socket: alert
  download-and-run: alert
  script-download-and-run: alert
  downloaded-file-run: alert
  git-hook-write: alert
  shell-startup-write: alert
  data-volume: alert
