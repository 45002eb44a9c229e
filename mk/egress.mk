# The full tests of egress have a client in Go. Any Go will do, so Debian's is only the fallback.
.PHONY: go-tools

e2e-full: go-tools

go-tools:
	@command -v go >/dev/null || scripts/install-packages tests/packages/full/go.txt
