"""Serve an arbiter over HTTP, with a journal. docs/gateway.md is the manual."""
