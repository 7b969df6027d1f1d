rule merge:
    """The tables, outlines and ROI archive."""
    input:
        plan=wiring.plan_for("merge"),
        tiling=wiring.made_by("tile"),
        classes=wiring.made_by("classify"),
        nuclei=wiring.made_by("segment"),
    output:
        directory(wiring.files.work / "{work_id}/merge/{nf_key}"),
    log:
        wiring.files.work / "{work_id}/merge/{nf_key}.log",
    priority: 4
    retries: wiring.retries
    group:
        "nucleiflow_outputs"
    conda:
        "../envs/nucleiflow.yaml"
    threads: wiring.threads
    resources:
        **wiring.resources(share=0.3),
    script:
        "../scripts/merge_slide.py"
