"""What is worked out before any fit: the data's scales, default priors, bases and propriety."""
