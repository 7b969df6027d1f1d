rule batch:
    """Every stage of several small slides, in one process. Each slide is published as it ends."""
    input:
        plan=wiring.files.runs / "{nf_run}/plan.json",
    output:
        wiring.files.runs / "{nf_run}/batch-{nf_batch}.txt",
    log:
        wiring.files.runs / "{nf_run}/batch-{nf_batch}.log",
    retries: wiring.retries
    conda:
        "../envs/nucleiflow.yaml"
    threads: wiring.threads
    resources:
        **wiring.resources(share=1),
        gpu=wiring.gpus,
    script:
        "../scripts/batch.py"
