# Opens pull requests with fixes. In the repository's Actions settings, allow GitHub Actions to
# create pull requests.
name: autofix bot

on:
  push:
    branches: [main]
  workflow_dispatch:

permissions:
  contents: write
  pull-requests: write

concurrency: autofix-bot

jobs:
  bot:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      # Replace with the repository and commit that you take autofix from.
      - uses: OWNER/autofix@COMMIT
        with:
          mode: bot
          max-prs: 3
