"""Models behind OpenAI's chat API. docs/endpoints.md is the manual."""
