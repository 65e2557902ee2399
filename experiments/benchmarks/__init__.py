"""Speed measurements. scripts/dev/bench.sh runs them, and ../README.md has the method."""
