"""Exploring real code: few runs, each with a realistic, temporary fault at a chosen operation."""
