# An example GitHub workflow for the repository that holds your feeds.yaml.
name: Check feeds
on:
  pull_request:
    paths: [feeds.yaml]
  # A pull request can read the caches of main, but not those of another pull request. These runs fill them.
  push:
    branches: [main]
    paths: [feeds.yaml, .github/workflows/check-feeds.yml]
  # GitHub drops a cache that has not been used for a week.
  schedule:
    - cron: "17 4 * * 1,4"
permissions:
  contents: read
env:
  # Change this to the git URL from which you install feedwatch. It is written out, since `vars` are empty for a fork.
  FEEDWATCH_GIT: https://git.example.org/feedwatch
jobs:
  check:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 2
          persist-credentials: false
      - uses: actions/cache/restore@v4
        id: program
        with:
          path: ~/.cargo/bin/feedwatch
          key: feedwatch-0.1.0
      - if: steps.program.outputs.cache-hit != 'true'
        run: cargo install --locked --git "$FEEDWATCH_GIT" feedwatch
      - if: steps.program.outputs.cache-hit != 'true'
        uses: actions/cache/save@v4
        with:
          path: ~/.cargo/bin/feedwatch
          key: ${{ steps.program.outputs.cache-primary-key }}
      - uses: actions/cache/restore@v4
        with:
          path: schedules
          key: schedules-${{ github.run_id }}
          restore-keys: schedules-
      - run: feedwatch lint --format github
      - name: Check the feeds that changed
        if: github.event_name == 'pull_request'
        run: |
          git show HEAD^1:feeds.yaml > base.yaml
          feedwatch check --base base.yaml --cache schedules --allow-missing-secrets --format github
        env:
          METRO_KEY: ${{ secrets.METRO_KEY }}
      # With no secrets, since a fork's pull request can read this cache. An agency's outage is no failure of main.
      - name: Download the schedules
        if: github.event_name != 'pull_request'
        run: feedwatch check --cache schedules --allow-missing-secrets || [ $? -eq 1 ]
      - if: github.event_name != 'pull_request'
        uses: actions/cache/save@v4
        with:
          path: schedules
          key: schedules-${{ github.run_id }}
