name: tracemine
on: [pull_request, push]
permissions:
  contents: read
jobs:
  cases:
    # A run on the default branch is what tells Langfuse which bugs are open.
    if: github.event_name == 'pull_request' || github.ref_name == github.event.repository.default_branch
    runs-on: ubuntu-latest
    defaults:
      run:
        working-directory: ${folder}
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
      - uses: actions/setup-python@v5
        with:
          python-version: "3.13"
      # Make this step install tracemine and your agent, and start the agent if it is a server.
      - run: pip install -r requirements.txt
      - run: tracemine lint ${GITHUB_BASE_REF:+--against "origin/$GITHUB_BASE_REF"}
      - run: tracemine run --quiet
        env:
          LANGFUSE_BASE_URL: ${{ vars.LANGFUSE_BASE_URL }}
          LANGFUSE_PUBLIC_KEY: ${{ secrets.LANGFUSE_PUBLIC_KEY }}
          LANGFUSE_SECRET_KEY: ${{ secrets.LANGFUSE_SECRET_KEY }}
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
      - if: always()
        run: tracemine report >> "$GITHUB_STEP_SUMMARY"
      # What still waits would go with this runner. A pull request from a fork has no keys.
      - if: always()
        run: |
          [ -z "$LANGFUSE_SECRET_KEY" ] || tracemine push ||
            echo "::warning title=tracemine::Some results did not reach Langfuse. Run this job again to send them."
        timeout-minutes: 15
        continue-on-error: true
        env:
          LANGFUSE_BASE_URL: ${{ vars.LANGFUSE_BASE_URL }}
          LANGFUSE_PUBLIC_KEY: ${{ secrets.LANGFUSE_PUBLIC_KEY }}
          LANGFUSE_SECRET_KEY: ${{ secrets.LANGFUSE_SECRET_KEY }}
