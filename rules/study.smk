# Which files a study has depends on the sheet, and a wrong table must not hold back cohort.csv. So `study`
# always has its record, and `study_file` declares the files that users ask for.


rule study:
    """regions.csv, patients.csv, comparisons.csv and the figures, from the published tables alone."""
    input:
        wiring.files.analysed,
    output:
        wiring.files.study,
    log:
        wiring.files.state / "study.log",
    localrule: True
    run:
        wiring.write_study()


rule study_file:
    """A file of the study, as a target. It fails unless the study has that file."""
    input:
        wiring.files.manifest,
    output:
        update(wiring.files.root / "{nf_file}"),
    log:
        wiring.files.state / "asked-of-study/{nf_file}.log",
    wildcard_constraints:
        nf_file=wiring.STUDY_FILES,
    localrule: True
    run:
        wiring.require_study_file(wildcards.nf_file)
