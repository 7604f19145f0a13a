# Copy to .github/workflows/kernels.yml, and fill in OPCONFORM_URL.
# In the repository's settings, under Pages, choose "GitHub Actions" as the source. The report is then a public page.
name: kernels

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

env:
  # opconform's git URL, pinned to a commit. Keep it in this file: a pull request from a fork gets
  # neither the repository's variables nor its secrets.
  OPCONFORM_URL: git+https://HOST/OWNER/opconform@COMMIT
  # Holds a small record of each run on main. The first such run makes it.
  HISTORY_BRANCH: opconform-history

jobs:
  check:
    runs-on: ubuntu-latest
    strategy:
      fail-fast: false
      matrix:
        shard: [1, 2]
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - run: pip install "$OPCONFORM_URL"
      - run: opconform run -b kernels.py --baseline opconform-baseline.json --shard ${{ matrix.shard }}/2
      # Only to reach the next job. Like the log, it holds the runner's paths.
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v4
        with:
          name: shard-${{ matrix.shard }}
          path: opconform-out/results.json
          retention-days: 1
          overwrite: true

  report:
    needs: check
    if: ${{ !cancelled() }}
    runs-on: ubuntu-latest
    outputs:
      is-written: ${{ steps.keep.outcome == 'success' }}
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - run: pip install "$OPCONFORM_URL"
      - uses: actions/download-artifact@v5
        with:
          pattern: shard-*
          path: ${{ runner.temp }}/shards
      - name: Fetch the history
        run: |
          mkdir "$RUNNER_TEMP/history"
          branch=$(git ls-remote origin "refs/heads/$HISTORY_BRANCH")
          if [ -n "$branch" ]; then
            git fetch --depth 1 origin "refs/heads/$HISTORY_BRANCH"
            git archive FETCH_HEAD | tar -x -C "$RUNNER_TEMP/history"
          fi
      # Fails if any shard failed or is missing, so this is the one check to require.
      - name: Report
        run: |
          mapfile -t shards < <(find "$RUNNER_TEMP/shards" -name results.json)
          opconform report "${shards[@]}" --history "$RUNNER_TEMP/history" --record "$GITHUB_RUN_NUMBER.$GITHUB_RUN_ATTEMPT-${GITHUB_SHA:0:7}" --out "$RUNNER_TEMP/out"
      # results.json and failures/ stay behind, since they hold absolute paths. The page embeds the reproducers.
      - name: Gather what is safe to publish
        id: gather
        if: ${{ !cancelled() }}
        run: |
          cd "$RUNNER_TEMP"
          mkdir -p public/site public/record
          cp out/report.html public/site/index.html
          cp out/summary.md out/junit.xml public/site/
          find history -name "$GITHUB_RUN_NUMBER.$GITHUB_RUN_ATTEMPT-*.json" -exec cp {} public/record/ \;
      - id: keep
        if: ${{ !cancelled() && steps.gather.outcome == 'success' }}
        uses: actions/upload-artifact@v4
        with:
          name: conformance-report
          path: ${{ runner.temp }}/public/
          overwrite: true

  # The one job that can write. It runs none of the project's code, and publishes a red report as it does a green one.
  publish:
    needs: report
    if: ${{ !cancelled() && github.event_name == 'push' && needs.report.outputs.is-written == 'true' }}
    runs-on: ubuntu-latest
    concurrency: opconform-pages
    permissions:
      contents: write
      pages: write
      id-token: write
    environment:
      name: github-pages
      url: ${{ steps.deploy.outputs.page_url }}
    steps:
      - uses: actions/checkout@v5
      - uses: actions/download-artifact@v5
        with:
          name: conformance-report
          path: ${{ runner.temp }}/public
      - name: Add the record to the history
        run: |
          branch=$(git ls-remote origin "refs/heads/$HISTORY_BRANCH")
          if [ -n "$branch" ]; then
            git fetch --depth 1 origin "refs/heads/$HISTORY_BRANCH"
            git switch --detach FETCH_HEAD
          else
            git switch --orphan "$HISTORY_BRANCH"
          fi
          cp "$RUNNER_TEMP"/public/record/*.json .
          git add -- *.json
          if ! git diff --cached --quiet; then
            git -c user.name=opconform -c user.email=opconform@invalid commit -m "Record the run of $GITHUB_SHA"
            git push origin "HEAD:refs/heads/$HISTORY_BRANCH"
          fi
      - uses: actions/upload-pages-artifact@v4
        with:
          name: pages-${{ github.run_attempt }}
          path: ${{ runner.temp }}/public/site
      - id: deploy
        uses: actions/deploy-pages@v4
        with:
          artifact_name: pages-${{ github.run_attempt }}
