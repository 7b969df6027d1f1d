# The way of a slide. A batch is one large slide, or several small ones.
#
# A job runs whatever is outstanding up to its own stage, so the planner leaves out the jobs of stages that
# are up to date, and sends small slides straight to `publish`. Checkpoints must outlive a failed job, so they
# are not outputs: the outputs only mark that a job has ended.


wildcard_constraints:
    run=r"[\w-]+",
    batch=r"\d+",


rule inspect:
    """Pixel size, tissue and ink masks, stain statistics and fitted ensemble members."""
    output:
        touch("<runs>/{run}/{batch}/inspect.done"),
    log:
        "<runs>/{run}/{batch}/inspect.log",
    retries: planner.retries
    conda:
        "../envs/nucleiflow.yaml"
    threads: planner.threads
    resources:
        mem_mb=planner.memory_mb,
        runtime=planner.minutes,
    params:
        places=planner.places,
    script:
        "../scripts/advance.py"


# One cluster job holds the whole group, so that the tiles can lie on its node. On one machine, the rising
# priorities finish a slide before the next is tiled.
use rule inspect as tile with:
    input:
        planner.job_before("tile"),
    output:
        touch("<runs>/{run}/{batch}/tile.done"),
    log:
        "<runs>/{run}/{batch}/tile.log",
    priority: 1
    group:
        planner.group


use rule inspect as classify with:
    input:
        planner.job_before("classify"),
    output:
        touch("<runs>/{run}/{batch}/classify.done"),
    log:
        "<runs>/{run}/{batch}/classify.log",
    priority: 2
    group:
        planner.group


use rule inspect as segment with:
    input:
        planner.job_before("segment"),
    output:
        touch("<runs>/{run}/{batch}/segment.done"),
    log:
        "<runs>/{run}/{batch}/segment.log",
    priority: 3
    group:
        planner.group


use rule inspect as merge with:
    input:
        planner.job_before("merge"),
    output:
        touch("<runs>/{run}/{batch}/merge.done"),
    log:
        "<runs>/{run}/{batch}/merge.log",
    priority: 4
    group:
        planner.group


use rule inspect as publish with:
    input:
        planner.job_before("publish"),
    output:
        touch("<runs>/{run}/{batch}/publish.done"),
    log:
        "<runs>/{run}/{batch}/publish.log",
    priority: 5
    group:
        planner.group
