# The coding agents that tests/e2e/test_real_agents.py runs. make test needs only Claude Code; a
# test installs any other when it first needs it.
.PHONY: agents-fetch

test-fetch: agents-fetch

# After js-tools, which installs npm where there is none.
agents-fetch: js-tools
	@tests/agents/fetch $(CGWARDEN_TEST_CACHE)/agents claude
