"""The built-in rule files, installed as `streamward.rules`."""
