"""Maximum likelihood: the engine behind `Model.mle`."""
