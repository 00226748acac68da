"""Route 1's statement of a declaration: its joint density, and draws from it."""
