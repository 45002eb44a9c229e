# The default rules, with writes gated too, and one rule that refuses instead of asking.
extends: standard
gate: [exec, connect, write, delete]
rules: {authorized-keys-write: deny}
