"""What a folder's earlier trials settle for the trials that a command adds to it."""

import json
from collections.abc import Sequence
from dataclasses import replace

from warpsweep.compose.overrides import key_of
from warpsweep.config import Config, DataConfig
from warpsweep.config.section import Section
from warpsweep.store.files import read_yaml
from warpsweep.store.migrations import migrate_config
from warpsweep.sweep.trial import Trial


class Precedent:
    """A command means what it meant when the folder began, so that it finds its trials again."""

    def __init__(self, earlier: Sequence[Trial]) -> None:
        self._sections = {key: own for t in earlier for key, own in _sections(t.config).items()}
        first_of_source = {t.config.data.source: t.folder.path for t in reversed(earlier)}
        stored = [read_yaml(path / "config.yaml") for path in first_of_source.values()]
        self._is_migrated = any(migrate_config(one) != one for one in stored)

    def follow(self, trial: Trial) -> Trial:
        config = trial.config
        if self._is_migrated:
            # Newer keys have their stored meaning, unless the command or a file sets them.
            data, given = config.data, set(map(key_of, trial.overrides))
            usual = DataConfig(source=data.source)
            implied = {
                key: value
                for key, value in migrate_config({"data": {"source": data.source}})["data"].items()
                if f"data.{key}" not in given and getattr(data, key) == getattr(usual, key)
            }
            config = config.with_values({"data": data.with_values(implied)})
        # A stored 0.30000000000000004 stays, since 0.3 could cut another split.
        stored = {key[0]: self._sections.get(key, own) for key, own in _sections(config).items()}
        return replace(trial, config=config.with_values(stored))


def _sections(config: Config) -> dict[tuple[str, str], Section]:
    return {
        (name, json.dumps(section.as_meant(), sort_keys=True)): section
        for name, section in config
        if isinstance(section, Section)
    }
