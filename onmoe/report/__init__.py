"""The report of a job: `results` words it, `charts` and its like draw it, and `page` joins them."""
