"""The files that nodes hand over: earthquake records, and their backups."""
