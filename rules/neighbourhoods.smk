rule neighbourhoods:
    """How the nuclei of some published slides lie among one another, in neighbourhoods/<slide>/."""
    input:
        plan=wiring.files.runs / "{nf_run}/plan.json",
        published=wiring.outcomes_of_job,
    output:
        wiring.files.runs / "{nf_run}/neighbourhoods-{nf_job}.txt",
    log:
        wiring.files.runs / "{nf_run}/neighbourhoods-{nf_job}.log",
    retries: wiring.retries
    conda:
        "../envs/nucleiflow.yaml"
    resources:
        **wiring.neighbourhood_resources(),
    script:
        "../scripts/neighbourhoods.py"
