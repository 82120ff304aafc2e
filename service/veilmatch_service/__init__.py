"""What the parties need to talk to each other: TLS, config, status codes, health, metrics."""
