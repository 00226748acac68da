"""Route 1, by sampling: the mode, a proposal around it, and samplers that check their own runs."""
