rule inspect:
    """Pixel size, tissue and ink, regions, stain statistics and the fitted ensemble."""
    input:
        plan=wiring.plan_for("inspect"),
    output:
        directory(wiring.files.work / "{work_id}/inspect/{nf_key}"),
    log:
        wiring.files.work / "{work_id}/inspect/{nf_key}.log",
    retries: wiring.retries
    conda:
        "../envs/nucleiflow.yaml"
    threads: wiring.threads
    resources:
        **wiring.resources(share=0.2),
    script:
        "../scripts/inspect_slide.py"
