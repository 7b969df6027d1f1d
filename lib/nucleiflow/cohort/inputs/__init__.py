"""From the files and sheets that a user names to the slides of a cohort."""
