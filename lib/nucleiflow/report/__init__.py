"""Self-contained HTML pages, for one slide and for a cohort."""
