"""What earlier trials settle for a command that goes on from them: its code, paths and numbers."""

import json
from collections.abc import Sequence
from dataclasses import replace

from warpsweep.compose.overrides import key_of
from warpsweep.config import Component, Config, DataConfig
from warpsweep.config.section import Section
from warpsweep.errors import InputError
from warpsweep.store import SweepFolder, Trial
from warpsweep.store.code import with_saved_code
from warpsweep.store.files import read_yaml
from warpsweep.store.migrations import migrate_config


class Precedent:
    """A command means what it meant when the folder began, so that it finds its trials again."""

    def __init__(self, root: SweepFolder, earlier: Sequence[Trial], *, resuming: bool) -> None:
        self._root, self._resuming = root, resuming
        self._locate = root.locator() if resuming else None
        self.trials = [replace(t, config=_with_whole_digests(t.runnable().config)) for t in earlier]
        configs = [trial.config for trial in self.trials]
        own = [one for config in configs for one in config.components().values() if one.code_folder]
        self._code = list({(module_of(one), one.code_digest): one for one in own}.values())
        self._sections = {key: own for config in configs for key, own in _sections(config).items()}
        first_of_source = {t.config.data.source: t.folder.path for t in reversed(earlier)}
        stored = [read_yaml(path / "config.yaml") for path in first_of_source.values()]
        self._is_migrated = any(migrate_config(one) != one for one in stored)

    def follow(self, trial: Trial) -> Trial:
        config = trial.config
        if self._locate and config.data.path:
            config = config.with_values({"data.path": self._locate(config.data.path)})
        if not self.trials:
            return replace(trial, config=config)
        if self._is_migrated:
            # Newer keys have their stored meaning, unless the command or a file sets them.
            data, given = config.data, set(map(key_of, trial.overrides))
            usual = DataConfig(source=data.source, _target_=data.target)
            implied = {
                key: value
                for key, value in migrate_config({"data": {"source": data.source}})["data"].items()
                if f"data.{key}" not in given and getattr(data, key) == getattr(usual, key)
            }
            config = config.with_values({"data": data.with_values(implied)})
        config = config.map_components(self._with_earlier_code)
        # A stored 0.30000000000000004 stays, since 0.3 could cut another split.
        stored = {key[0]: self._sections.get(key, own) for key, own in _sections(config).items()}
        return replace(trial, config=config.with_values(stored))

    def _with_earlier_code(self, now: Component) -> Component:
        """A resumed command runs the saved code. A new one may not add trials of edited code."""
        versions = [one for one in self._code if module_of(one) == module_of(now)]
        matching = [one for one in versions if one.code_digest == now.code_digest]
        matching += [one for one in versions if now.code_folder in (None, one.code_folder)]
        if not (then := next(iter(matching or (versions if self._resuming else [])), None)):
            return now
        if not self._resuming and now.code_digest not in (None, then.code_digest):
            ours, theirs = (one.code_files.file_digests().items() for one in (then, now))
            raise InputError(
                f"{' and '.join(sorted({name for name, _ in ours ^ theirs}))} has been edited "
                f"since {self._root.path} began, and its trials keep their code. "
                "Choose a new folder, or go on with the saved code through warpsweep resume"
            )
        return now.with_code(then.code_files, then.code_folder)


def with_code_of(original: Trial, config: Config) -> Config:
    """`config`, with the code that `original` saved for each module that both use."""
    wanted = {module_of(one): one for one in config.components().values()}

    def if_wanted(then: Component) -> Component:
        now = wanted.get(module_of(then)) if then.code_folder else None
        return then.with_values({"code_folder": now and (now.code_folder or then.code_folder)})

    kept = with_saved_code(original.folder.path, original.config.map_components(if_wanted))
    saved = {module_of(one): one for one in kept.components().values() if one.code_folder}

    def attach(now: Component) -> Component:
        then = saved.get(module_of(now))
        return now.with_code(then.code_files, then.code_folder) if then else now

    return config.map_components(attach)


def _with_whole_digests(config: Config) -> Config:
    """Format 1's digest left out the files that a module imports, which new trials save too."""
    return config.map_components(
        lambda one: one.with_code(one.code_files, one.code_folder) if one.code_folder else one
    )


def module_of(component: Component) -> str:
    return component.import_path.replace(":", ".").rpartition(".")[0]


def _sections(config: Config) -> dict[tuple[str, str], Section]:
    return {
        (name, json.dumps(section.as_meant(), sort_keys=True)): section
        for name, section in config
        if isinstance(section, Section)
    }
