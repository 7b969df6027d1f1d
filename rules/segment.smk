rule segment:
    """Each tile's nuclei and features. A retry resumes from the last finished tile."""
    input:
        plan=wiring.plan_for("segment"),
        tiling=wiring.made_by("tile"),
        after=wiring.made_by("classify"),  # So that the group does not ask for the cores of both.
    output:
        directory(wiring.files.work / "{work_id}/segment/{nf_key}"),
    log:
        wiring.files.work / "{work_id}/segment/{nf_key}.log",
    priority: 3
    retries: wiring.retries
    group:
        "nucleiflow_tiles"
    conda:
        "../envs/nucleiflow.yaml"
    threads: wiring.threads
    resources:
        **wiring.resources(share=0.8),
        gpu=wiring.gpus,
    script:
        "../scripts/segment_slide.py"
