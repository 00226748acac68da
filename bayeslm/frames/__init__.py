"""The one place where users' frames and arrays become rows. Fitting, updating and prediction all pass through."""
