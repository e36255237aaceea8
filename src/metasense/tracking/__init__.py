"""The record in MLflow: runs wait in an outbox on disk until a tracking server has them."""
