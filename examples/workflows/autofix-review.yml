# Comments on the bugs that a pull request introduces.
name: autofix review

on:
  pull_request:

permissions:
  contents: read
  pull-requests: write

concurrency: autofix-review-${{ github.event.pull_request.number }}

jobs:
  review:
    # A run for a fork gets a token that cannot comment.
    if: github.event.pull_request.head.repo.full_name == github.repository
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      # Replace with the repository and commit that you take autofix from.
      - uses: OWNER/autofix@COMMIT
        with:
          mode: review
