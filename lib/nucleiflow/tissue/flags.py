"""What each of a slide's quality flags means, in plain words."""

FLAGS = {
    "not_he": "The colours are not those of H&E; it may be an immunostain. Do not trust the numbers.",
    "no_tissue": "No tissue was found where the analysis was to look.",
    "ink": "Marker ink was found. It was left out, with any tissue under it.",
    "out_of_focus": "Over 5% of the tissue is out of focus. Its nuclei are flagged, and some will be missed.",
    "folds": "Over 2% of the tissue is folded. Its nuclei are flagged.",
    "damaged": "Part of the file cannot be read, and that area was left out.",
    "other_scenes": "The file holds several scans. Only the largest was analysed.",
}
