"""What `modes` and `compare` say: tables, pictures and pages."""
