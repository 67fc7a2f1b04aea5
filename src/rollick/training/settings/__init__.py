"""The settings of a run, by subject. `config.py` puts them together with an algorithm's."""
