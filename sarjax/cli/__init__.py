"""The command line: argument parsing, printing, and process-wide settings."""
