"""The parts of `Posterior`, each built on the last: its parameters, its responses, and the workflow around it."""
