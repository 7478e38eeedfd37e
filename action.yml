name: relook review
description: Reviews a pull request with coding agents, verifies the findings, and comments on it.

inputs:
  reviewer:
    description: The reviewers, separated by spaces. The default is that of relook.toml, or else claude.
    default: ""
  fail-on:
    description: The least severity that fails the job, which is blocker, major, minor or nit.
    default: major
  comment:
    description: Whether to post the findings. It needs the permission `pull-requests` to be `write`.
    default: "true"
  upload-sarif:
    description: Whether to upload to code scanning. It needs `security-events` to be `write`.
    default: "false"
  arguments:
    description: More arguments for `relook review`, one on each line.
    default: ""
  config:
    description: The text of the user's config.toml, such as provider definitions.
    default: ""
  agents:
    description: The npm packages of the agents to install, separated by spaces.
    default: "@anthropic-ai/claude-code@2.1.361"
  token:
    description: The token with which to read the pull request and comment on it.
    default: ${{ github.token }}

outputs:
  report:
    description: The path of the JSON report, which `relook comment` can post.
    value: ${{ steps.report.outputs.report }}

runs:
  using: composite
  steps:
    - name: Set up Python
      id: python
      uses: actions/setup-python@v7
      with:
        python-version: "3.15"
        update-environment: false

    - name: Install relook
      shell: bash
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
      run: |
        "$PYTHON" -m venv "$RUNNER_TEMP/relook/venv"
        "$RUNNER_TEMP/relook/venv/bin/pip" install --quiet \
          --constraint "$GITHUB_ACTION_PATH/constraints.txt" "$GITHUB_ACTION_PATH"
        mkdir -p "$RUNNER_TEMP/relook/bin"
        ln -sf ../venv/bin/relook "$RUNNER_TEMP/relook/bin/relook"
        echo "$RUNNER_TEMP/relook/bin" >> "$GITHUB_PATH"

    - name: Install the agents
      if: inputs.agents != ''
      shell: bash
      working-directory: ${{ runner.temp }} # The checkout's .npmrc must not apply.
      env:
        AGENTS: ${{ inputs.agents }}
      run: |
        read -ra packages <<< "$AGENTS"
        npm install --global --prefix "$RUNNER_TEMP/relook" "${packages[@]}"

    - name: Enable the sandbox
      if: runner.os == 'Linux' && runner.environment == 'github-hosted'
      shell: bash
      run: |
        sudo apt-get update -qq
        sudo apt-get install -y -qq bubblewrap socat
        # Ubuntu's AppArmor policy denies the user namespaces that bubblewrap needs.
        sudo sysctl --ignore --write kernel.apparmor_restrict_unprivileged_userns=0

    - name: Restore the review cache
      uses: actions/cache/restore@v6
      with:
        path: ${{ runner.temp }}/relook/cache
        key: relook-${{ github.event.pull_request.number }}-${{ github.run_id }}-${{ github.run_attempt }}
        restore-keys: relook-${{ github.event.pull_request.number }}-

    - name: Review
      shell: bash
      env:
        PULL_REQUEST: ${{ github.event.pull_request.html_url }}
        REVIEWERS: ${{ inputs.reviewer }}
        FAIL_ON: ${{ inputs.fail-on }}
        COMMENT: ${{ inputs.comment }}
        ARGUMENTS: ${{ inputs.arguments }}
        CONFIG: ${{ inputs.config }}
        RELOOK_FORGE_TOKEN: ${{ inputs.token }}
        RELOOK_HOME: ${{ runner.temp }}/relook/state
        RELOOK_CACHE_DIR: ${{ runner.temp }}/relook/cache
      run: |
        if [ -z "$PULL_REQUEST" ]; then
          echo "::error::relook needs a pull_request or pull_request_target event"
          exit 2
        fi
        mkdir -p "$RELOOK_CACHE_DIR"
        config_path="$RUNNER_TEMP/relook/config.toml"
        printf '%s\n\n[forges."%s"]\nkind = "github"\nurl = "%s"\ntoken_env = "RELOOK_FORGE_TOKEN"\n' \
          "$CONFIG" "${GITHUB_SERVER_URL#*://}" "$GITHUB_SERVER_URL" > "$config_path"
        arguments=(--pr "$PULL_REQUEST" --fail-on "$FAIL_ON" --config "$config_path")
        read -ra reviewers <<< "$REVIEWERS"
        for reviewer in "${reviewers[@]}"; do arguments+=("--reviewer=$reviewer"); done
        if [ "$COMMENT" = true ]; then arguments+=(--comment); fi
        while IFS= read -r argument; do
          if [ -n "$argument" ]; then arguments+=("$argument"); fi
        done <<< "$ARGUMENTS"

        # The output quotes the pull request, which must not be able to issue workflow commands.
        end_marker=$(openssl rand -hex 16)
        echo "::stop-commands::$end_marker"
        exit_code=0
        relook review "${arguments[@]}" 2>&1 || exit_code=$?
        echo "::$end_marker::"
        exit "$exit_code"

    - name: Write the reports
      id: report
      if: always()
      shell: bash
      env:
        RELOOK_HOME: ${{ runner.temp }}/relook/state
      run: |
        relook status > /dev/null 2>&1 || exit 0 # No run was started.
        relook cancel > /dev/null 2>&1 || true # After a timeout, workers may still be running.
        for format in json sarif md; do
          relook report --format "$format" > "$RUNNER_TEMP/relook/report.$format"
        done
        head -c 1000000 "$RUNNER_TEMP/relook/report.md" >> "$GITHUB_STEP_SUMMARY"
        echo "report=$RUNNER_TEMP/relook/report.json" >> "$GITHUB_OUTPUT"

    - name: Save the review cache
      if: always() && steps.report.outputs.report
      uses: actions/cache/save@v6
      with:
        path: ${{ runner.temp }}/relook/cache
        key: relook-${{ github.event.pull_request.number }}-${{ github.run_id }}-${{ github.run_attempt }}

    - name: Upload to code scanning
      if: ${{ !cancelled() && inputs.upload-sarif == 'true' && steps.report.outputs.report }}
      uses: github/codeql-action/upload-sarif@v4
      with:
        sarif_file: ${{ runner.temp }}/relook/report.sarif
        category: relook
        # The findings' lines are those of the head commit, and not of the merge commit.
        ref: refs/pull/${{ github.event.pull_request.number }}/head
        sha: ${{ github.event.pull_request.head.sha }}
