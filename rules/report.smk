rule report:
    """The slide's page."""
    input:
        plan=wiring.plan_for("report"),
        inspection=wiring.made_by("inspect"),
        tiling=wiring.made_by("tile"),
        classes=wiring.made_by("classify"),
        tables=wiring.made_by("merge"),
    output:
        directory(wiring.files.work / "{work_id}/report/{nf_key}"),
    log:
        wiring.files.work / "{work_id}/report/{nf_key}.log",
    priority: 5
    retries: wiring.retries
    group:
        "nucleiflow_outputs"
    conda:
        "../envs/nucleiflow.yaml"
    threads: wiring.threads
    resources:
        **wiring.resources(share=0),
    script:
        "../scripts/report_slide.py"
