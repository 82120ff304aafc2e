"""The database server: stores ciphertexts and compares them, with public keys only."""
