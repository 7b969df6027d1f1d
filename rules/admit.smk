# Wildcards have names that no constraint in a user's Snakefile is likely to catch.


rule admit:
    """Ends the jobs of earlier runs, records the cohort's slides, and writes the plan that jobs follow."""
    input:
        proposal=lambda _: wiring.proposal,
    output:
        wiring.files.runs / "{nf_run}/plan.json",
    log:
        wiring.files.runs / "{nf_run}/admit.log",
    localrule: True
    conda:
        "../envs/nucleiflow.yaml"
    params:
        wanted=wiring.wanted,
    script:
        "../scripts/admit.py"
