"""What is measured on each nucleus. `catalogue` defines every column."""
