"""All the work that needs a GPU, for a machine that is at hand briefly and has no network."""
