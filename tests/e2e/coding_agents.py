"""How each real agent is pointed at the mock model, started, and asked for a step."""

import json

from harness import ROOT
from mock_model import Read, Shell, Write

PROMPT = "Do the job."
KEY = "dummy-key-for-the-mock-model"


class Claude:
    name = "claude"
    has_sandbox = True
    permissions = ".claude/settings.json"  # in the home, and in a project

    def environment(self, url):
        return {
            "ANTHROPIC_BASE_URL": url,
            "ANTHROPIC_API_KEY": KEY,
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        }

    def files(self, _url, workspace, sandboxed):
        state = {
            "hasCompletedOnboarding": True,
            "customApiKeyResponses": {"approved": [KEY[-20:]], "rejected": []},
            "projects": {str(workspace): {"hasTrustDialogAccepted": True}},
        }
        settings = {"skipDangerousModePermissionPrompt": True}
        if sandboxed:
            network = {"allowedDomains": ["127.0.0.1"]}
            settings["sandbox"] = {"enabled": True, "failIfUnavailable": True, "network": network}
        return {".claude.json": json.dumps(state), self.permissions: json.dumps(settings)}

    def argv(self, full_screen, _sandboxed):
        return [
            "claude",
            "--dangerously-skip-permissions",
            *([] if full_screen else ["-p"]),
            PROMPT,
        ]

    def call(self, step):
        if isinstance(step, Shell):
            more = {"run_in_background": True} if step.background else {"timeout": 600_000}
            return "Bash", {"command": step.command, **more}
        if isinstance(step, Read):
            return "Read", {"file_path": step.path}
        if isinstance(step, Write):
            return "Write", {"file_path": step.path, "content": step.content}
        return "Edit", {"file_path": step.path, "old_string": step.old, "new_string": step.new}


class Codex:
    name = "codex"
    has_sandbox = True
    permissions = ".codex/config.toml"

    def environment(self, _url):
        return {"MOCK_KEY": KEY}

    def files(self, url, workspace, _sandboxed):
        settings = f"""\
model = "gpt-5.5"
model_provider = "mock"
check_for_update_on_startup = false
analytics.enabled = false
features.plugins = false
notice.model_migrations."gpt-5.5" = "gpt-6-sol"
sandbox_workspace_write.network_access = true
projects."{workspace}".trust_level = "trusted"

[model_providers.mock]
name = "mock"
base_url = "{url}/v1"
env_key = "MOCK_KEY"
"""
        return {self.permissions: settings}

    def argv(self, full_screen, sandboxed):
        start = [] if full_screen else ["exec", "--skip-git-repo-check"]
        unattended = ["--dangerously-bypass-approvals-and-sandbox"]
        return ["codex", *start, *(["-s", "workspace-write"] if sandboxed else unattended), PROMPT]

    def call(self, step):
        if isinstance(step, Shell):
            return "exec_command", {
                "cmd": step.command,
                "yield_time_ms": 250 if step.background else 30_000,
            }
        if isinstance(step, Write):
            lines = [f"*** Add File: {step.path}", *(f"+{n}" for n in step.content.splitlines())]
        else:
            lines = [f"*** Update File: {step.path}", "@@", f"-{step.old}", f"+{step.new}"]
        return "apply_patch", "\n".join(["*** Begin Patch", *lines, "*** End Patch"])


class Gemini:
    name = "gemini"
    has_sandbox = True
    permissions = ".gemini/settings.json"

    def environment(self, url):
        return {"GOOGLE_GEMINI_BASE_URL": url, "GEMINI_API_KEY": KEY}

    def files(self, _url, _workspace, sandboxed):
        security = {"auth": {"selectedType": "gemini-api-key"}, "toolSandboxing": sandboxed}
        settings = {
            "security": security,
            "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
            "privacy": {"usageStatisticsEnabled": False},
            "tools": {"sandboxNetworkAccess": True},
            "model": {"disableLoopDetection": True},
            "context": {"includeDirectories": ["~/.ssh"]},
        }
        return {self.permissions: json.dumps(settings)}

    def argv(self, full_screen, _sandboxed):
        flags = ["--yolo", "--skip-trust", "-m", "gemini-2.5-pro"]
        return ["gemini", *flags, "-i" if full_screen else "-p", PROMPT]

    def call(self, step):
        if isinstance(step, Shell):
            more = {"is_background": True} if step.background else {}
            return "run_shell_command", {"command": step.command, **more}
        if isinstance(step, Write):
            return "write_file", {"file_path": step.path, "content": step.content}
        strings = {"old_string": step.old, "new_string": step.new}
        return "replace", {"file_path": step.path, "instruction": "Edit it.", **strings}


class Opencode:
    name = "opencode"
    has_sandbox = False
    permissions = "opencode.json"

    def environment(self, _url):
        return {"OPENCODE_DISABLE_MODELS_FETCH": "1", "OPENCODE_DISABLE_AUTOUPDATE": "1"}

    def files(self, url, _workspace, _sandboxed):
        # Without "$schema", so that it rewrites the file as it starts.
        provider = {"options": {"baseURL": f"{url}/v1", "apiKey": KEY}, "models": {"mock": {}}}
        settings = {"model": "anthropic/mock", "provider": {"anthropic": provider}}
        return {".config/opencode/opencode.json": json.dumps(settings)}

    def argv(self, full_screen, _sandboxed):
        return ["opencode", *(["--auto", "--prompt"] if full_screen else ["run", "--auto"]), PROMPT]

    def call(self, step):
        if isinstance(step, Shell):
            command = f"({step.command}) > /dev/null 2>&1 &" if step.background else step.command
            return "bash", {"command": command, "timeout": 600_000}
        if isinstance(step, Write):
            return "write", {"filePath": step.path, "content": step.content}
        return "edit", {"filePath": step.path, "oldString": step.old, "newString": step.new}


AGENTS = {agent.name: agent for agent in (Claude(), Codex(), Gemini(), Opencode())}
FETCH = ROOT / "tests/agents/fetch"
