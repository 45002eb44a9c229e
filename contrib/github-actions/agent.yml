# Runs a coding agent under cgwarden, and keeps its report and its signed record.
# Copy it to .github/workflows/. docs/ci.md says what to set.
name: agent
on:
  workflow_dispatch:
    inputs:
      task: {description: What the agent should do, required: true}
permissions: {contents: read}

jobs:
  agent:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
        with: {repository: "${{ vars.CGWARDEN_REPOSITORY }}", path: cgwarden}
      - uses: actions/checkout@v4
        with: {path: work, persist-credentials: false}

      - name: Install cgwarden and the agent
        run: |
          make -C cgwarden build-deps
          make -C cgwarden -j"$(nproc)"
          sudo make -C cgwarden install
          npm install --global @anthropic-ai/claude-code

      - name: Run the agent
        working-directory: work
        env:
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
          TASK: ${{ inputs.task }}
        run: |
          # Nobody is there to answer, so what would be held is refused, and a suspension is the end.
          echo '{extends: production, approval_timeout: 1s, suspend_timeout: 1s}' >"$RUNNER_TEMP/ci.yml"
          sudo --preserve-env env "PATH=$PATH" \
            cgwarden run --name agent --profile "$RUNNER_TEMP/ci.yml" --ask none -- \
            claude --print "$TASK" --allowedTools Bash Edit Write

      - name: Write the report
        if: always()
        run: |
          mkdir record
          sudo cgwarden report agent -o record/report.html
          sudo cgwarden bundle agent -o record/agent.cgb
          sudo chown -R "$(id -u)" record
          # The indent keeps what the agent wrote from being read as Markdown.
          sudo cgwarden events --sandbox agent --findings | sed 's/^/    /' >>"$GITHUB_STEP_SUMMARY"

      - uses: actions/upload-artifact@v4
        if: always()
        with: {name: cgwarden, path: record}
