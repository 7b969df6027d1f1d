"""What is on the slide, and where: glass, tissue, ink, folds, blur, regions and tissue classes."""
