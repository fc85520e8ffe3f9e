"""Scoring what was served, beside baselines that get each label when the model does."""
