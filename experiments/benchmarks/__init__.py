"""Speed measurements. scripts/dev/bench.sh runs them, and docs/performance.md has the method."""
