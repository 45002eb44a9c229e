description: For everyday work. Programs and connections wait for the rules; file changes are traced.
enforce: true
sensitivity: 1.0
half_life: 10m
thresholds: {throttle: 60, pause: 100, suspend: 200}
throttle: 25%
gate: [exec, connect]
require_gates: false
approval_timeout: 5m
suspend_timeout: never
