# One cluster job holds the group, so that the tiles can lie on its node. On one machine, the rising
# priorities finish a slide before the next is tiled.
rule tile:
    """The tissue at 0.5 um a pixel, in scratch space, and the map of blur and damage."""
    input:
        plan=wiring.plan_for("tile"),
        inspection=wiring.made_by("inspect"),
    output:
        directory(wiring.files.work / "{work_id}/tile/{nf_key}"),
    log:
        wiring.files.work / "{work_id}/tile/{nf_key}.log",
    priority: 1
    retries: wiring.retries
    group:
        "nucleiflow_tiles"
    conda:
        "../envs/nucleiflow.yaml"
    threads: wiring.threads
    resources:
        **wiring.resources(share=0.2),
    script:
        "../scripts/tile_slide.py"
