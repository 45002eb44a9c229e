# The servers that the exporters are tested against.
.PHONY: fetch-servers

test-fetch: fetch-servers

fetch-servers:
	@tests/servers/kafka fetch
	@tests/servers/opensearch fetch
