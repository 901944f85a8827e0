"""code/DIGEST/ in a trial's folder: the user's files that it trained with."""

import subprocess
from contextlib import suppress
from pathlib import Path

from warpsweep.config import Component, Config
from warpsweep.config.code import Code
from warpsweep.errors import InputError
from warpsweep.store.files import atomic
from warpsweep.store.migrations import released_digests


def save_code(trial: Path, config: Config) -> None:
    for component in config.components().values():
        for name, source in component.code_files.files.items():
            with atomic(trial / "code" / str(component.code_digest) / name) as file:
                file.write(source)


def with_saved_code(trial: Path, config: Config) -> Config:
    """`config`, as read from `trial`, ready to run the code that the trial began with."""

    def attach(component: Component) -> Component:
        if component.code_folder is None:
            return component
        if not (saved := trial / "code" / str(component.code_digest)).is_dir():
            return _with_released_code(trial, component)
        files = {p.relative_to(saved).as_posix(): p.read_bytes() for p in saved.rglob("*.py")}
        if (code := Code(files)).digest != component.code_digest:
            raise InputError(f"{saved} has been changed, so it is not the code that was trained")
        return component.with_code(code, component.code_folder)

    return config.map_components(attach)


def _with_released_code(trial: Path, component: Component) -> Component:
    """Format 1 saved no code. The user's files serve for as long as they match its digests."""
    digests = released_digests(trial)
    if component.code_digest and not digests:
        raise InputError(f"{trial / 'code'} is missing or incomplete. Copy the whole folder")
    for here_first in (False, True):
        current = component.with_current_code(here_first=here_first)
        if digests.items() <= current.code_files.file_digests().items():
            return current.with_values({"code_digest": component.code_digest})
    raise InputError(
        f"{' or '.join(digests)} has been edited or moved since {trial} was trained, which saved "
        "no copy. Run this from a folder with the files as they were. To run them as they are, "
        "rerun and predict take --code current"
    )


def edited_files(config: Config) -> list[str]:
    """Of a config that has its saved code: the files that would differ if it were composed here."""
    edited: set[str] = set()
    for then in config.components().values():
        now = then.with_current_code(here_first=True)
        if now.code_folder:
            ours, theirs = (one.code_files.file_digests().items() for one in (then, now))
            edited |= {str(now.code_folder / name) for name, _ in ours ^ theirs}
    return sorted(edited)


def git_state(folder: Path) -> dict[str, str | bool] | None:
    """The commit, and whether tracked files differ from it or any Python file is untracked."""

    def git(*words: str) -> bytes:
        command = ["git", "--no-optional-locks", "-C", str(folder), *words]
        return subprocess.run(command, capture_output=True, check=True).stdout

    with suppress(OSError, subprocess.CalledProcessError):  # No git, repository or commit.
        commit = git("rev-parse", "HEAD").decode().strip()
        saved_copies = ":(exclude,glob)**/code/????????????/**"
        untracked = git("ls-files", "--others", "--exclude-standard", "--", "*.py", saved_copies)
        return {"commit": commit, "dirty": bool(untracked or git("status", "--porcelain", "-uno"))}
    return None
