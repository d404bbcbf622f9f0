# Before this can pass, commit:
#   requirements.txt   your agent's packages and taximeter. taximeter is not on PyPI, so a package of that name there
#                      is someone else's: write `taximeter @ git+URL@COMMIT`, or the path of a wheel in this repository
#   cassettes/         taximeter eval suite.yaml --record cassettes
#   baseline.json      taximeter baseline suite.yaml -o baseline.json
# The live job also needs the repository secret ANTHROPIC_API_KEY.
name: evals

on:
  push:
  pull_request:
  schedule:
    - cron: "17 5 * * 1" # Mondays
  workflow_dispatch:

permissions:
  contents: read

jobs:
  # Free, and with no key: the model's answers come from the cassettes.
  replay:
    if: github.event_name == 'push' || github.event_name == 'pull_request'
    runs-on: ubuntu-latest
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0 # the summary reads the cassettes of the branch that a pull request goes into
      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"
      - run: pip install -r requirements.txt
      - run: taximeter eval suite.yaml --replay cassettes --junit reports/junit.xml --html reports/evals.html
      - name: Say what the pull request changes in the agent's behaviour and cost
        if: ${{ !cancelled() && github.event_name == 'pull_request' }}
        run: |
          taximeter diff "origin/$GITHUB_BASE_REF" cassettes --markdown reports/changes.md
          cat reports/changes.md >> "$GITHUB_STEP_SUMMARY"
      - uses: actions/upload-artifact@v5
        if: always()
        with:
          name: evals-replay
          path: reports/

  # The real model, under a cap of $1: red only if the agent got worse than its baseline.
  live:
    if: github.event_name == 'schedule' || github.event_name == 'workflow_dispatch'
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"
      - run: pip install -r requirements.txt
      - run: taximeter eval suite.yaml --baseline baseline.json --budget 1 --junit reports/junit.xml --html reports/evals.html
        env:
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
      - uses: actions/upload-artifact@v5
        if: always()
        with:
          name: evals-live
          path: reports/
