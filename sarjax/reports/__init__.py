"""The presentation of results: self-contained HTML pages, figures, and tables as text, Markdown, CSV and LaTeX."""
