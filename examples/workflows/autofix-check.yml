# Fails on a new autograd bug, and marks it in the diff. Works for pull requests from forks too.
name: autofix check

on:
  pull_request:

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
          fetch-depth: 2
      # Replace with the repository and commit that you take autofix from.
      - uses: OWNER/autofix@COMMIT
