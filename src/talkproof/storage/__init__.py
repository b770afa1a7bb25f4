"""People, templates, challenges and the audit log, in SQLite or PostgreSQL."""
