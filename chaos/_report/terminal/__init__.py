"""What each subcommand prints. layout.py has the tables and colours that they share."""
