"""What the database server keeps: tables, through SQLAlchemy, and the ledger beside them."""
