"""Optical density, colour deconvolution and normalisation."""
