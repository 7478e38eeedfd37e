"""`relook panel`: two slots review files independently, and each verifies the other's findings."""
