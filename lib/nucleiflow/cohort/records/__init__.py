"""What an output folder records: the registry, provenance, the table and the manifest."""
