"""What a run ends with: results.json, report.md and report.html."""
