"""Files for other programs: JSON, CSV, JUnit, Markdown, Perfetto, and scenarios to start from."""
