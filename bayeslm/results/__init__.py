"""What users do with an engine's result: summaries, prediction, effects, comparison, export and plots."""
