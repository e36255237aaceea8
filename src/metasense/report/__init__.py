"""Tables and figures of the results. The public figures are in `metasense.report.metad`."""
