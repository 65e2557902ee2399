"""Speed measurements. scripts/bench.sh runs them, and docs/performance.md has the method."""
