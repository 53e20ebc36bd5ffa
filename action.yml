name: autofix for PyTorch
description: Find PyTorch autograd bugs without running the program, and open pull requests that fix them.

inputs:
  mode:
    description: "`check` annotates bugs and fails, `bot` opens pull requests, `review` comments on one."
    default: check
  path:
    description: The file or folder to look at.
    default: .
  unsafe-fixes:
    description: "`true` also offers fixes that may change what is trained."
    default: "false"
  since:
    description: For `check`, report only what is new since this commit. By default that is a pull request's base; `none` reports all.
    default: ""
  max-prs:
    description: How many pull requests the bot may have open.
    default: "5"
  base:
    description: The branch that the bot fixes, if not the default branch.
    default: ""
  token:
    description: The token for `bot` and `review`.
    default: ${{ github.token }}

runs:
  using: composite
  steps:
    - id: python
      uses: actions/setup-python@v6
      with:
        python-version: "3.11"
        update-environment: false

    # -I, or a venv.py or pip.py in the checkout would be run in place of the real one.
    - name: Install autofix
      shell: bash
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
      run: |
        # setup-python leaves this unset, and its Python then finds libpython only on hosted runners.
        export LD_LIBRARY_PATH="${PYTHON%/*/*}/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
        "$PYTHON" -I -m venv "$RUNNER_TEMP/autofix"
        "$RUNNER_TEMP/autofix/bin/python" -I -m pip install --quiet "$GITHUB_ACTION_PATH"

    # Inputs arrive as variables, so that the shell never reads them as code.
    - name: Run autofix
      shell: bash
      env:
        AUTOFIX: ${{ runner.temp }}/autofix/bin/autofix
        AUTOFIX_TOKEN: ${{ inputs.mode != 'check' && inputs.token || '' }}
        PYTHON: ${{ steps.python.outputs.python-path }}
        INPUT_SINCE: ${{ inputs.since }}
        INPUT_MODE: ${{ inputs.mode }}
        INPUT_PATH: ${{ inputs.path }}
        INPUT_UNSAFE_FIXES: ${{ inputs.unsafe-fixes }}
        INPUT_MAX_PRS: ${{ inputs.max-prs }}
        INPUT_BASE: ${{ inputs.base }}
        PULL_NUMBER: ${{ github.event.pull_request.number }}
      run: |
        export LD_LIBRARY_PATH="${PYTHON%/*/*}/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
        bot=(bot "--repo=$GITHUB_REPOSITORY" "--api-url=$GITHUB_API_URL")
        case "$INPUT_MODE" in
          check)
            arguments=(--dry-run --no-cache --format=github)
            if [ -z "$INPUT_SINCE" ] && [ -n "$PULL_NUMBER" ]; then
              # A pull request is checked out as a merge whose first parent is its base.
              if [[ "$GITHUB_REF" == refs/pull/*/merge ]] && git cat-file -e 'HEAD^2' 2>/dev/null &&
                [ "$(git rev-parse HEAD)" = "$GITHUB_SHA" ]; then
                INPUT_SINCE='HEAD^1'
              else
                echo "::warning::Old findings are reported too. Check out the merge commit with fetch-depth: 2."
              fi
            fi
            if [ "${INPUT_SINCE:-none}" != none ]; then
              arguments+=("--since=$INPUT_SINCE")
            fi ;;
          bot) arguments=("${bot[@]}" "--max-prs=$INPUT_MAX_PRS" "--base=$INPUT_BASE") ;;
          review)
            if [ -z "$PULL_NUMBER" ]; then
              echo "::error::The mode review needs a pull_request event."
              exit 2
            fi
            arguments=("${bot[@]}" "--review=$PULL_NUMBER") ;;
          *)
            echo "::error::The mode must be check, bot or review."
            exit 2 ;;
        esac
        if [ "$INPUT_UNSAFE_FIXES" = true ]; then
          arguments+=(--unsafe-fixes)
        fi
        "$AUTOFIX" "${arguments[@]}" -- "$INPUT_PATH"
