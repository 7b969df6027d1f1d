"""What each of a slide's quality flags means, in plain words. The pages fill in the amounts."""

FLAGS = {
    "not_he": "The colours are not those of H&E, and it was not analysed as H-DAB. Do not trust the numbers.",
    "not_hdab": "It was analysed as H-DAB, as stain_type asks, but has much pink or red. Do not trust the "
    "numbers.",
    "dab_outside_nuclei": "The brown lies mostly outside nuclei, as with a marker of membranes or cytoplasm "
    "such as HER2 or CD3. An index of nuclei would mean nothing, so none is given.",
    "nothing_to_score": "No usable nucleus is of the regions and types that the dab settings name, so no "
    "index is given.",
    "untyped": "The model of cell types was trained on another stain, so these nuclei have no types.",
    "doubtful_colours": "Red and blue may be swapped, so the slide is not pooled. See whether nuclei are "
    "bluer than the stroma.",
    "compressed": "Compression is heavy enough to lose many nuclei, so the slide is not "
    "pooled. Use the scanner's own file, or scan at a higher quality.",
    "few_nuclei": "The tissue has next to no nuclei, so the slide is not pooled. Check the haematoxylin, the "
    "pixel size and the tissue's outline.",
    "no_tissue": "No tissue was found where the analysis was to look.",
    "ink": "Marker ink covers {ink_mm2} mm². It was left out, with any tissue under it.",
    "out_of_focus": "{out_of_focus_share:.0%} of the tissue is out of focus. Densities and summaries leave "
    "that part out.",
    "folds": "{fold_share:.0%} of the tissue is folded. Densities and summaries leave that part out.",
    "little_usable": "Under a third of the tissue is in focus, unfolded and free of ink, so the slide is "
    "not pooled. Scan or cut it again.",
    "unknown_tissue": "Most of the tissue is unlike any that the tissue model was taught. Add points on this "
    "slide, and train it again.",
    "damaged": "Part of the file cannot be read, and those {damaged_mm2} mm² were left out.",
    "other_scenes": "The file holds several scans. Only the largest was analysed.",
    "shapes_unused": "The annotations hold points, lines or other shapes that are not regions. The column "
    "unused_shapes of cohort.csv counts them.",
}
