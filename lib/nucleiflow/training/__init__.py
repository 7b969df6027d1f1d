"""Fitting the learned members and the voting weights to labelled fields."""
