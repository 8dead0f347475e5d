# Runs a package's own tests with PostgreSQL inside each seed: briefly for every commit, and for an hour each night.
# Copy it to .github/workflows/, and set RERACE to the URL of rerace's repository. No database service is needed.
name: races

on:
  push:
    branches: [main]
  pull_request:
  schedule:
    - cron: "17 2 * * *"

permissions:
  contents: read

env:
  RERACE: https://example.com/rerace.git

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v7
      - run: sudo apt-get update && sudo apt-get install -y postgresql
      - run: cargo install --locked --git "$RERACE" cargo-rerace
      - if: github.event_name != 'schedule'
        run: exec cargo rerace test --with postgres --seeds "$GITHUB_SHA.." --for 5m --html-dir timelines
      # A scheduled run takes fresh seeds, even if the commit is last night's.
      - if: github.event_name == 'schedule'
        run: exec cargo rerace test --with postgres --for 1h --html-dir timelines
      - if: failure()
        uses: actions/upload-artifact@v7
        with:
          name: failures
          path: |
            **/seeds/
            timelines/
