"""How nuclei lie among one another: arrays in, arrays out. See docs/neighbourhoods.md.

`analysis.describe` gives columns for each nucleus, and `Sums` for the slide and for each of its regions.
Sums add up over regions and slides, so the measures of any set of them are pooled, not averaged:

    from nucleiflow.spatial.sums import measures, pooled

    row = measures(pooled(sums_of_each_slide))  # {"ripley_l_50um": 53.2, ...}

Which columns there are depends on the settings, the cell types and the classes of the regions. Neither this
module nor `sums` loads a numerical library.
"""
