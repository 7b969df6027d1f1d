# Every setting at its default. `make settings` writes this file; docs/settings.md has the ranges.

# For plain Snakemake: a file, a folder or a sample sheet, or a list of them; and the output folder.
slides: null
out: results

# `hybrid` adds a small network's votes to the ensemble; `classical` uses no training data.
method: hybrid

# `he` is haematoxylin and eosin, and `hdab` haematoxylin and DAB. `auto` decides for each slide.
stain_type: auto

# The side of a tile, in analysis pixels. It sets speed and memory; only giant clumps may differ.
tile_px: 2048

# Micrometres per pixel for slides whose own pixel size is absent or implausible.
mpp: null

slide:
  # A corrupt tile or a cut-off file fails the slide. `skip` leaves that area out and records it.
  damaged_areas: fail
  # The least stain that counts as tissue: green optical density above the mean of red and blue.
  tissue_threshold: 0.007
  # Holes in tissue up to about this wide, such as fat cells and small lumina, count as tissue.
  tissue_gap_um: 150.0
  # Leave out marker ink, and the tissue under it.
  exclude_ink: true
  # Areas whose sharpness is below this are flagged as out of focus. 0 flags none.
  focus_threshold: 0.12
  # What annotations do: analyse only inside them, only outside them, or everywhere.
  regions: restrict
  # Regions of these classes (or names, if unclassified) are always left out, in any letter case.
  excluded_classes: [ignore, exclude, excluded, artefact, artifact]
  # Write tiles.ome.zarr for napari: the tissue as a pyramid, with the nuclei as a label image.
  keep_tiles: false

segmentation:
  # The recipe of `method=classical`.
  classical:
    # Who votes on which pixels are nuclear, and with what weight.
    members: [{weight: 1.4, kind: otsu}, {weight: 0.3, kind: dual}, {weight: 1.8, clusters: 4, nuclear: 2, kind: kmeans}, {weight: 0.7, clusters: 3, nuclear: 2, kind: kmeans}]
    # What marks a nucleus. H-DAB slides take `darkness`, which counts any colour.
    signal: haematoxylin
    # How much eosin adds to haematoxylin in the nuclear signal.
    eosin_weight: -0.35
    # How much of the colour that is neither stain is added. Below zero it suppresses red cells.
    residual_weight: -0.65
    # The Gaussian that takes noise out of the nuclear signal.
    signal_smoothing_um: 0.28
    # How much of the signal's background is its mean over 4 um, rather than that of the paler half.
    near_background: 0.22
    # Added to the local contrast that the signal is divided by, so that plain stroma stays plain.
    contrast_floor_od: 0.09
    # The share of the local contrast that lies in the middle of the members' range.
    signal_centre: 0.23
    # The share of the local contrast that the members' range spans.
    signal_width: 0.79
    # The discs that close and open the votes. The results are pooled.
    cleaning_radii_um: [0.5, 1.0]
    # A pixel with votes within this distance in every direction is a hole, and is filled.
    hole_reach_um: 5.0
    # The pooled vote above which a pixel is nuclear.
    mask_level: 0.54
    # The relief's rise for each micrometre from the mask's edge.
    distance_weight: 0.28
    # The relief's rise for a signal of the full local contrast.
    darkness_weight: 0.89
    # The relief's rise at a nucleus's centre, as members that predict depth see it.
    depth_weight: 1.0
    # The watershed ensemble's Gaussians.
    relief_smoothing_um: [0.5, 1.0]
    # The watershed ensemble's least distances between markers.
    marker_spacings_um: [2.0, 3.0, 4.0]
    # How far the relief must fall between markers, at the mean spacing. It scales with the spacing.
    marker_dip: 0.024
    # The share by which `marker_dip` falls, and `joining_depth` rises, at a `compression_quality` of 30.
    compression_easing: 0.0
    # The share of the watershed ensemble that must draw an edge for it to stay.
    edge_level: 0.5
    # Whether doubtful clumps are read again, with ellipses ranked by description length.
    snef: true
    # A nucleus that differs from its ellipse by more than this share of its area is doubtful.
    doubtful_misfit: 0.13
    # The cost of describing one more nucleus.
    ellipse_bits: 13.0
    # The cost of each pixel by which a nucleus differs from its ellipse.
    misfit_bits: 0.75
    # The share of the relief's pixels that count as independent when its residuals are coded.
    relief_weight: 0.32
    # The cost of an area that is e times, or 1/e of, the typical area. It grows as a square.
    size_bits: 3.0
    # The area that is cheapest to describe.
    typical_area_um2: 26.0
    # The cost of any reading other than the pooled watershed's.
    overrule_bits: 6.0
    # The network's depth along a cut above which two pieces that make 100 um2 are joined. 2 joins none.
    joining_depth: 0.405
    # Anything smaller is not a nucleus.
    min_area_um2: 5.7
    # Anything whose mean pooled vote is lower is not a nucleus.
    min_agreement: 0.8
    # Anything whose relief peaks lower is not a nucleus.
    min_relief: 0.32
    # The least that a nucleus stands out: haematoxylin over its ring's (OD), times its thickness (um).
    min_prominence: 0.46
    # What hardly stands out from its ring needs this mean vote, or plain purple matrix sprouts nuclei.
    min_faint_agreement: 0.0
    # Red over green optical density. Anything lower, and no bluer than its ring, is only eosin.
    min_blueness: 0.36
    # The pooled vote along which outlines run.
    outline_level: 0.61
    # The Gaussian applied to the pooled vote before outlines are drawn.
    outline_smoothing_um: 0.5
  # The recipe of `method=hybrid`.
  hybrid:
    # Who votes on which pixels are nuclear, and with what weight.
    members: [{weight: 10.0, kind: network}, {weight: 1.0, kind: otsu}]
    # What marks a nucleus. H-DAB slides take `darkness`, which counts any colour.
    signal: haematoxylin
    # How much eosin adds to haematoxylin in the nuclear signal.
    eosin_weight: -0.35
    # How much of the colour that is neither stain is added. Below zero it suppresses red cells.
    residual_weight: -0.65
    # The Gaussian that takes noise out of the nuclear signal.
    signal_smoothing_um: 0.28
    # How much of the signal's background is its mean over 4 um, rather than that of the paler half.
    near_background: 0.22
    # Added to the local contrast that the signal is divided by, so that plain stroma stays plain.
    contrast_floor_od: 0.09
    # The share of the local contrast that lies in the middle of the members' range.
    signal_centre: 0.23
    # The share of the local contrast that the members' range spans.
    signal_width: 0.79
    # The discs that close and open the votes. The results are pooled.
    cleaning_radii_um: [0.0]
    # A pixel with votes within this distance in every direction is a hole, and is filled.
    hole_reach_um: 0.0
    # The pooled vote above which a pixel is nuclear.
    mask_level: 0.725
    # The relief's rise for each micrometre from the mask's edge.
    distance_weight: 0.0
    # The relief's rise for a signal of the full local contrast.
    darkness_weight: 0.07
    # The relief's rise at a nucleus's centre, as members that predict depth see it.
    depth_weight: 1.0
    # The watershed ensemble's Gaussians.
    relief_smoothing_um: [0.0, 0.3]
    # The watershed ensemble's least distances between markers.
    marker_spacings_um: [2.0, 3.0, 4.0]
    # How far the relief must fall between markers, at the mean spacing. It scales with the spacing.
    marker_dip: 0.18
    # The share by which `marker_dip` falls, and `joining_depth` rises, at a `compression_quality` of 30.
    compression_easing: 0.7
    # The share of the watershed ensemble that must draw an edge for it to stay.
    edge_level: 0.5
    # Whether doubtful clumps are read again, with ellipses ranked by description length.
    snef: true
    # A nucleus that differs from its ellipse by more than this share of its area is doubtful.
    doubtful_misfit: 0.11
    # The cost of describing one more nucleus.
    ellipse_bits: 15.0
    # The cost of each pixel by which a nucleus differs from its ellipse.
    misfit_bits: 0.33
    # The share of the relief's pixels that count as independent when its residuals are coded.
    relief_weight: 0.19
    # The cost of an area that is e times, or 1/e of, the typical area. It grows as a square.
    size_bits: 1.0
    # The area that is cheapest to describe.
    typical_area_um2: 19.0
    # The cost of any reading other than the pooled watershed's.
    overrule_bits: 7.0
    # The network's depth along a cut above which two pieces that make 100 um2 are joined. 2 joins none.
    joining_depth: 0.405
    # Anything smaller is not a nucleus.
    min_area_um2: 4.0
    # Anything whose mean pooled vote is lower is not a nucleus.
    min_agreement: 0.72
    # Anything whose relief peaks lower is not a nucleus.
    min_relief: 0.65
    # The least that a nucleus stands out: haematoxylin over its ring's (OD), times its thickness (um).
    min_prominence: -0.7
    # What hardly stands out from its ring needs this mean vote, or plain purple matrix sprouts nuclei.
    min_faint_agreement: 0.835
    # Red over green optical density. Anything lower, and no bluer than its ring, is only eosin.
    min_blueness: 0.34
    # The pooled vote along which outlines run.
    outline_level: 0.445
    # The Gaussian applied to the pooled vote before outlines are drawn.
    outline_smoothing_um: 0.0
  # An ONNX file from `nucleiflow train network`, in place of the shipped weights.
  network_weights: null
  # Where the network runs. `cuda` needs the `cuda` extra and the onnxruntime-gpu package.
  network_device: cpu
  # A file from `nucleiflow train dictionary`, in place of the shipped atoms.
  dictionary_atoms: null

outputs:
  # The columns that each detection in nuclei.geojson.gz carries, besides `nucleus_id`.
  qupath_measurements: [area_um2, circularity, eccentricity, solidity, haematoxylin_mean_od, eosin_mean_od, nearest_neighbour_um, agreement]

roi:
  # Whose pixels rois.nfroi keeps, besides every outline: a `sample` of nuclei with the outliers; that and
  # `all` nuclei; that and the annotated `regions`; or `none`.
  keep: sample
  # How many nuclei are drawn at random.
  sample_size: 100
  # How many of each kind of outlier are kept: largest, smallest, least round, darkest and so on.
  outliers: 6
  # The margin kept round the box of a sampled nucleus or an outlier.
  context_um: 2.0
  # Another seed draws another sample.
  seed: 0

tissue_classes:
  # A file from `nucleiflow tissue train`. Without one, tissue is not classified.
  model: null
  # For each class named: `dilate_um`, `erode_um`, `close_um` and `min_area_um2`.
  clean: {}

types:
  # `builtin` (epithelial, lymphocyte and stromal; trained mostly on breast), or a file from `nucleiflow train
  # types`. Without one, nuclei have no type. A change reruns no segmentation.
  model: null

neighbourhoods:
  # Measure neighbourhoods from each slide's published table. No change in this group reruns a slide.
  enabled: false
  # Where the mix of types and Ripley's L are measured. Enrichment is measured at the smallest.
  radii_um: [20, 50, 100]
  # Where the bands of infiltration end, both inside and outside a region's edge.
  bands_um: [50, 100, 250]
  # The cell types that count as lymphocytes.
  lymphocytes: [lymphocyte]
  # The cell types that count as epithelial.
  epithelial: [epithelial]
  # The least density of lymphocytes within a lymphoid aggregate.
  aggregate_per_mm2: 4000.0
  # The fewest lymphocytes that make an aggregate.
  aggregate_lymphocytes: 50

study:
  # The sample sheet's column that names each slide's patient. By default `patient` or `patient_id`. With
  # `slide`, each slide is a patient.
  patient_column: null
  # A table of `slide`, `core` and `patient`, for tissue microarrays whose cores are named regions.
  cores: null
  # Count only the regions of these classes in regions.csv, patients.csv and comparisons.csv.
  region_classes: []
  # Give each patient a row for each class of region, and compare the groups within each class.
  by_region_class: false
  # The sheet's columns, such as `timepoint`, in which slides must agree to be pooled or compared. That always
  # holds for `stain`, `marker` and `antibody`.
  separate_by: []
  # The sheet's columns whose groups are compared. By default, each that makes a few groups.
  compare: []
  # The columns of patients.csv that get a figure. By default, the main measures.
  figures: []

dab:
  # The mean DAB at which a nucleus is of grade 1, and so positive; of grade 2; and of grade 3.
  thresholds_od: [0.2, 0.4, 0.6]
  # That of the round window in which the highest index is sought.
  hotspot_diameter_um: 500.0
  # A window with fewer scored nuclei is no hotspot.
  hotspot_min_nuclei: 500
  # A slide's scores count only nuclei in regions of these classes, in any letter case. Empty is all.
  region_classes: []
  # Scores count only nuclei of these types, from a `types.model` trained on H-DAB. Empty is all.
  cell_types: []
  # A slide with less of its brown in nuclei gets no scores. 0 scores every slide.
  min_percent_in_nuclei: 50.0

report:
  # The sample sheet's column that the cohort page groups by at first, and shows in its table.
  group_by: null
  # The sample sheet's columns to show in the cohort page's table. Whoever gets the page can read them.
  columns: []
  # The sample sheet's column of dates that orders the slides for drift. By default, the one that is plainly
  # of scanning or staining, such as `scan_date`. `arrived` orders them by their arrival.
  date_column: null
  # Pool slides that were analysed whole with slides that were restricted to regions.
  pool_whole_with_regions: false

run:
  # A slide that changed more recently than this may still be being copied, and is left `waiting`.
  settle_minutes: 0.0
  # Threads for each job. By default they follow from the slide's size and the free cores.
  threads: null
  # Memory to request for a job's first try. By default it follows from the slide and the threads.
  memory_mb: null
  # Further tries of a job that crashed or was killed, each with more memory and time.
  retries: 2
  # Try again the slides that were refused in an earlier run, though nothing about them has changed.
  retry_failed: false
  # Smaller files share jobs, up to this size in all. With 0, or if larger, each stage has a job. By default
  # it is 500, and on one machine a larger file has one job for all its stages.
  batch_mb: null
  # The same for slides whose area of tissue is known from an earlier run, in place of their size.
  batch_mm2: 100.0
  # A full path for temporary tiles, or a variable such as `$TMPDIR`. By default the output folder.
  scratch: null
  # Keep finished slides' small working files, so that a changed setting reruns only what it affects.
  keep_checkpoints: true
  # The scheduler of a `dask.distributed` cluster that runs the tiles. By default threads run them.
  dask_address: null
