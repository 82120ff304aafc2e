"""One module for each family of commands. Each imports heavy libraries only when it runs."""
