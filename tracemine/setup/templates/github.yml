name: tracemine
on: [pull_request]
permissions:
  contents: read
jobs:
  cases:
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
      - run: tracemine lint --against "origin/$GITHUB_BASE_REF"
      - run: tracemine run --quiet
        env:
          LANGFUSE_BASE_URL: ${{ vars.LANGFUSE_BASE_URL }}
          LANGFUSE_PUBLIC_KEY: ${{ secrets.LANGFUSE_PUBLIC_KEY }}
          LANGFUSE_SECRET_KEY: ${{ secrets.LANGFUSE_SECRET_KEY }}
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
      - if: always()
        run: tracemine report >> "$GITHUB_STEP_SUMMARY"
