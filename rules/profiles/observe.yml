description: Records what standard would have done, and does none of it.
extends: standard
enforce: false
