# Snakemake reads this whenever it runs our Snakefile itself. A workflow that imports ours should copy it.
keep-going: true # A job that the cluster kills stops no other.
nolock: true # The output folder has a lock of its own, which a kill cannot leave behind.
rerun-incomplete: true
force-use-threads: true # A `run:` block would else start Snakemake again.
