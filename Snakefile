# From H&E and H-DAB slides to a table of every nucleus.
#
#     snakemake --cores N --config slides=PATH out=DIR [DIR/cohort.csv] [DIR/slides/<slide>/nuclei.csv]
#
# A slide goes through inspect, tile, classify, segment, merge, report and publish; small ones share a batch.
# Neighbourhoods and the study, of patients and groups, need only what is published.
# docs/snakemake.md shows how to build on these rules.

from snakemake.utils import min_version

from nucleiflow.workflow.invocation import is_main
from nucleiflow.workflow.wiring import wiring_for

min_version("9.27")

if is_main(workflow):

    configfile: workflow.source_path("config/config.yaml")


wiring = wiring_for(config, workflow, module=__name__)
slide_names = wiring.slide_names

# Under `include:`, the default target and the handlers are the user's. A module has a name.
if wiring.is_main or __name__:

    rule all:
        input:
            wiring.files.table,
            wiring.opened,

    onsuccess:
        wiring.finish(has_failed=False)

    onerror:
        wiring.finish(has_failed=True)


include: "rules/admit.smk"
include: "rules/inspect.smk"
include: "rules/tile.smk"
include: "rules/classify.smk"
include: "rules/segment.smk"
include: "rules/merge.smk"
include: "rules/report.smk"
include: "rules/batch.smk"
include: "rules/publish.smk"
include: "rules/neighbourhoods.smk"
include: "rules/study.smk"
include: "rules/cohort.smk"


wiring.learn_names(rules)
