"""The authentication server: alone with the secret key, it helps decide."""
