rule classify:
    """Tissue classes, if a model is set."""
    input:
        plan=wiring.plan_for("classify"),
        tiling=wiring.made_by("tile"),
    output:
        directory(wiring.files.work / "{work_id}/classify/{nf_key}"),
    log:
        wiring.files.work / "{work_id}/classify/{nf_key}.log",
    priority: 2
    retries: wiring.retries
    group:
        "nucleiflow_tiles"
    conda:
        "../envs/nucleiflow.yaml"
    threads: wiring.threads
    resources:
        **wiring.resources(share=0.2),
    script:
        "../scripts/classify_slide.py"
