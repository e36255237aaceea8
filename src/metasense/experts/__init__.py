"""Image classifiers that write trial tables. One file for each back end."""
