"""Start W&B runs, online or offline, without a prompt and with no more than the config in them."""

import logging
import os
import re
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from warpsweep.cache import utf8_alias
from warpsweep.config import Config, WandbConfig
from warpsweep.config.tracking import WANDB_PROJECT_NAME
from warpsweep.errors import InputError
from warpsweep.store import RunIdentity
from warpsweep.text import shell_words, visible

if TYPE_CHECKING:
    from wandb import Run

log = logging.getLogger(__name__)

Mode = Literal["online", "offline", "disabled"]
_SERVER_TIMEOUT_SECONDS = 15

# Read when wandb is imported, which is late here because it is slow.
os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
os.environ.setdefault("WANDB_SILENT", "true")


def requested_mode(config: WandbConfig) -> str:
    """`auto`, `online`, `offline` or `disabled`. W&B's variables count when the config is auto."""
    if config.mode != "auto":
        return config.mode
    if os.environ.get("WANDB_DISABLED", "").lower() in ("true", "1"):
        return "disabled"
    mode = os.environ.get("WANDB_MODE") or "auto"
    return {"dryrun": "offline", "run": "online"}.get(mode, mode)


def check_tracking(config: WandbConfig) -> None:
    mode = requested_mode(config)
    if mode not in ("auto", "online", "offline", "disabled"):
        raise InputError(f"WANDB_MODE={mode} should be online, offline or disabled")
    if mode != "disabled" and not re.fullmatch(WANDB_PROJECT_NAME, _project(config)):
        raise InputError(f"WANDB_PROJECT={_project(config)} is too long or has one of /\\#?%:")
    if mode == "online":
        import wandb

        try:
            logged_in = _settle_mode(mode) == "online"
        except wandb.Error as error:
            raise InputError(f"wandb.mode=online cannot use your credentials: {error}") from None
        if not logged_in:
            raise InputError("wandb.mode=online needs credentials: run `wandb login` first")


class RunStarter:
    """Starts the runs of one sweep, and remembers where they went."""

    def __init__(self, root: Path, *, offline: bool = False) -> None:
        self._folder = Path(os.environ.get("WANDB_DIR") or root)
        self._online_failed = offline
        self.fallback_notice: str | None = None
        self._any_offline = False
        self._address: str | None = None

    def start(self, config: Config, name: str, identity: RunIdentity) -> "Run":
        try:
            mode = "offline" if self._online_failed else _settle_mode(requested_mode(config.wandb))
            return self._init(config, name, identity, mode)
        except Exception as error:
            cause = str(error).partition("\n")[0]
            self.fallback_notice = f"W&B cannot log online, so it logs offline: {cause}"
            log.warning(self.fallback_notice)
            self._online_failed = True
            return self._init(config, name, identity, "offline")

    def advice(self) -> Sequence[str]:
        lines = []
        if self._address:
            lines.append(f"W&B runs are in {self._address}")
        if self._any_offline:
            runs = shell_words([str(self._folder / "wandb")])
            lines += [
                "W&B logged offline.",
                f"  View the runs: wandb leet {runs}",
                f"  Upload them:   wandb login && wandb sync {runs}/offline-run-*",
            ]
        return lines

    def _init(self, config: Config, name: str, identity: RunIdentity, mode: Mode) -> "Run":
        import wandb

        sys.argv[1:] = map(visible, sys.argv[1:])  # W&B reads them, and takes only UTF-8.
        settings = wandb.Settings(
            console="off",
            init_timeout=_SERVER_TIMEOUT_SECONDS,
            finish_timeout=_SERVER_TIMEOUT_SECONDS,
            finish_timeout_raises=True,
            # Left on, these record the code, the git remote, the host, its paths and packages,
            # and the system monitor calls a cloud metadata address.
            save_code=False,
            disable_git=True,
            host=os.environ.get("WANDB_HOST", ""),
            program="warpsweep",
            x_disable_meta=True,
            x_disable_machine_info=True,
            x_disable_stats=True,
            x_save_requirements=False,
        )
        if identity.started or self._online_failed:
            # An offline run is written whole, as W&B cannot add to one. Left beside it, an earlier
            # part would be shown and synced twice.
            kind = "offline-run" if mode == "online" else "*run"
            for earlier in self._folder.glob(f"wandb/{kind}-*-{identity.id}"):
                shutil.rmtree(earlier)
        run: Run = wandb.init(
            id=identity.id,
            resume="allow" if identity.started and mode == "online" else None,
            name=visible(name),
            group=identity.group,
            project=_project(config.wandb),
            entity=config.wandb.entity,
            tags=config.wandb.tags or None,
            config=config.as_dict(),
            dir=utf8_alias(self._folder),
            mode=mode,
            reinit="create_new",
            settings=settings,
        )
        self._any_offline |= mode == "offline"
        if mode == "online":
            self._address = f"{run.project_url}, group {identity.group}"
        return run


def _project(config: WandbConfig) -> str:
    return config.project or os.environ.get("WANDB_PROJECT") or "warpsweep"


def _settle_mode(requested: str) -> Mode:
    """Online only with credentials. `auto` also obeys `wandb offline` and `wandb disabled`."""
    import wandb

    if requested == "offline":
        return "offline"
    insisted = wandb.Settings(mode="online") if requested == "online" else None
    if wandb.setup(insisted).settings.mode == "disabled":
        return "disabled"
    return "online" if wandb.login(prompt=False, verify=False) else "offline"
