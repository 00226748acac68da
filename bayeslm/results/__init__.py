"""What users do with an answer: summaries, prediction, effects, comparison, export and plots."""
