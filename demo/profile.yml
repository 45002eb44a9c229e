# The default rules, with writes gated too, and one rule that refuses instead of asking.
extends: standard
gate: [exec, connect, write, delete, signal]
rules: {authorized-keys-write: deny}
