"""Measure whether models know when they are right, and put that to use."""
