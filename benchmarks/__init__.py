"""Speed beside the fastest peers, and the error rates of the validator. Run them with `make bench`."""
