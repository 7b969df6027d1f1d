"""Scoring segmentations against labelled fields."""
