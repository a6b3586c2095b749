# An example GitHub workflow for the repository that holds your feeds.yaml.
# Set the repository variable FEEDWATCH_GIT to the git URL from which you install feedwatch.
name: Check feeds
on:
  pull_request:
    paths: [feeds.yaml]
permissions:
  contents: read
jobs:
  check:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 2
          persist-credentials: false
      - uses: actions/cache@v4
        id: program
        with:
          path: ~/.cargo/bin/feedwatch
          key: feedwatch-0.1.0
      - if: steps.program.outputs.cache-hit != 'true'
        run: cargo install --locked --git "$FEEDWATCH_GIT" feedwatch
        env:
          FEEDWATCH_GIT: ${{ vars.FEEDWATCH_GIT }}
      - uses: actions/cache@v4
        with:
          path: schedules
          key: schedules-${{ github.run_id }}
          restore-keys: schedules-
      - run: feedwatch lint --format github
      - name: Check the feeds that changed
        run: |
          git show HEAD^1:feeds.yaml > base.yaml
          feedwatch check --base base.yaml --cache schedules --allow-missing-secrets --format github
        env:
          METRO_KEY: ${{ secrets.METRO_KEY }}
