rule admit:
    """Ends the jobs of earlier runs, records the cohort's slides, and writes the plan that jobs follow."""
    input:
        proposal=lambda _: wiring.proposal,
    output:
        wiring.files.runs / "{run}/plan.json",
    log:
        wiring.files.runs / "{run}/admit.log",
    localrule: True
    conda:
        "../envs/nucleiflow.yaml"
    params:
        wanted=wiring.wanted,
    script:
        "../scripts/admit.py"
