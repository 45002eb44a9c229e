# The default pack seeds the fuzzer of rule files.
FUZZ_SEEDS_rules := $(wildcard rules/default/*.yml)
