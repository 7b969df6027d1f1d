# From H&E slides to a table of every nucleus.
#
#     snakemake --cores N --config slides=PATH out=DIR
#
# DIR/cohort.csv  DIR/report.html  DIR/config.yaml  DIR/slides/<slide>/  DIR/logs/<slide>.log

from snakemake.utils import min_version

from nucleiflow.workflow.wiring import Planner

min_version("9.27")


configfile: workflow.source_path("config/config.yaml")


# Checks the settings and inputs, and admits only the slides that need work.
planner = Planner(config, workflow)


pathvars:
    runs=planner.runs,


rule all:
    input:
        lambda _: f"{planner.runs}/{planner.plan.run}/report.html",


include: "rules/slide.smk"
include: "rules/cohort.smk"


onsuccess:
    planner.finish()


onerror:
    planner.finish()
