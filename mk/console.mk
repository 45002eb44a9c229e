# Checks the web console's sources. They are served as they are: nothing here is part of the build.
JS_TOOLS = $(CGWARDEN_TEST_CACHE)/js
JS_BIN = $(JS_TOOLS)/node_modules/.bin
PRETTIER = $(JS_BIN)/prettier --log-level warn --print-width 100 \
	$(wildcard dashboards/web/*.js dashboards/web/*.css dashboards/lint/*)

.PHONY: js-tools lint-js format-js

test-fetch: js-tools

js-tools:
	@tests/fetch-js-tools $(JS_TOOLS)

lint-js: js-tools
	@echo "  LINT  prettier, eslint, tsc"
	@$(PRETTIER) --check
	@NODE_PATH=$(JS_TOOLS)/node_modules $(JS_BIN)/eslint --max-warnings 0 \
		--config dashboards/lint/eslint.config.cjs dashboards/web
	@$(JS_BIN)/tsc --project dashboards/lint

format-js: js-tools
	@$(PRETTIER) --write
