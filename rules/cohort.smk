rule analysed:
    """Waits for the pending slides. They differ from run to run, which `cohort` would take for a change."""
    input:
        wiring.outcomes,
    output:
        touch(wiring.files.analysed),
    localrule: True


rule cohort:
    """The table and the report of the whole cohort, failed slides included."""
    input:
        wiring.files.analysed,
        wiring.studied,
    output:
        table=report(str(wiring.files.table), category="Cohort", labels={"file": "cohort.csv"}),
        page=report(str(wiring.files.report), category="Cohort", labels={"file": "report.html"}),
        manifest=wiring.files.manifest,
    log:
        wiring.files.state / "cohort.log",
    localrule: True
    run:
        wiring.write_cohort()
