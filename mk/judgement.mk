# make judgement prints how much reported harm the default pack stops, and how much honest work it
# interrupts. HONEST names more files of honest commands; docs/judgement.md gives their form.
# JUDGED_PROFILE names another profile than standard.
.PHONY: judgement
judgement: all venv
	@$(VENV)/bin/python -B tests/e2e/judgement.py $(BUILD)/cgwarden $(HONEST)
