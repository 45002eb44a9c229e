description: For everyday work. Programs, connections, deletes and signals wait for the rules; writes are traced.
enforce: true
sensitivity: 1.0
half_life: 10m
thresholds: {throttle: 60, pause: 100, suspend: 200}
throttle: 25%
gate: [exec, connect, delete, signal]
require_gates: false
approval_timeout: 5m
suspend_timeout: never
quarantine: true
