"""Who may call, how often, and how often for one subject."""
