"""Defines the shapes of config and rule files, loads them, and works out what applies to each model."""
