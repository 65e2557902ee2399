"""What a run ends with: results.json, report.md and report.html.

`recipe/results.py` gathers the figures. `sections.py` and `tables.py` turn them into a list of
blocks, such as headings, tables and the pictures of `charts.py`. `page.py` renders those as HTML
and as Markdown, and `writing.py` puts the files in place.
"""
