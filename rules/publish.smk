# Snakemake fails a job whose output is missing, and a bad slide has no table. So `publish` always has an
# outcome, which is all that the cohort waits for, and `slide_file` declares the files that users ask for.


rule publish:
    """Puts a slide's results in place by one rename. Its outcome is empty, or says why it has none."""
    input:
        plan=wiring.plan_for("publish"),
        tables=wiring.made_by("merge"),
        page=wiring.made_by("report"),
    output:
        wiring.files.work / "{work_id}/outcome.txt",
    log:
        wiring.files.work / "{work_id}/publish.log",
    priority: 6
    localrule: True
    conda:
        "../envs/nucleiflow.yaml"
    script:
        "../scripts/publish_slide.py"


rule slide_file:
    """A published file, as a target. It fails unless the slide is done, and never removes the file."""
    input:
        wiring.outcome_of_slide,
    output:
        update(wiring.files.slides / "{slide}/{file}"),
    log:
        wiring.files.state / "asked/{slide}/{file}.log",
    wildcard_constraints:
        slide="[^/]+",
        file=wiring.SLIDE_FILES,
    localrule: True
    conda:
        "../envs/nucleiflow.yaml"
    shell:
        "cat /dev/null {input:q} | tee {log:q} >&2; test ! -s {log:q}"
