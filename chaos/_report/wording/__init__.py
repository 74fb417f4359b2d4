"""What every format says of a result or a trace, as plain text with no layout."""
