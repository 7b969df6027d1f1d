"""A cohort and its output folder: which slides need work, the jobs that do it, and what came of them."""
