# The cohort's table and report, written on every run.


rule cohort:
    """Publishes cohort.csv and report.html by rename, and keeps copies for `snakemake --report`."""
    input:
        planner.last_jobs,
    output:
        table=report("<runs>/{run}/cohort.csv", category="Cohort", labels={"file": "cohort.csv"}),
        page=report("<runs>/{run}/report.html", category="Cohort", labels={"file": "report.html"}),
    log:
        "<runs>/{run}/cohort.log",
    localrule: True
    conda:
        "../envs/nucleiflow.yaml"
    params:
        places=planner.places,
    script:
        "../scripts/close.py"
