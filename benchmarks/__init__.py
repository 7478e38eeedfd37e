"""The benchmarks that `make bench` runs. Each yields rows of one Markdown table."""
