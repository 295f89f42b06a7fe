"""The pytest plugin. docs/pytest.md says how it is used."""
