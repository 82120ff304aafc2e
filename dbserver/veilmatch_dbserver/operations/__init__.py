"""What the database server does for its clients, one operation a module."""
