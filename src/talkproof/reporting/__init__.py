"""Every plot and HTML report."""
