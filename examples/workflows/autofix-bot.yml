# Opens pull requests with fixes. In the repository's Actions settings, allow GitHub Actions to
# create pull requests.
name: autofix bot

on:
  push:
  workflow_dispatch:

permissions:
  contents: write
  pull-requests: write

jobs:
  bot:
    if: github.ref_name == github.event.repository.default_branch
    concurrency: autofix-bot
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      # Replace with the repository and commit that you take autofix from.
      - uses: OWNER/autofix@COMMIT
        with:
          mode: bot
          max-prs: 3
