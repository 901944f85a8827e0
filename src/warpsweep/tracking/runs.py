"""Start W&B runs, online or offline, without a prompt and with no more than the config in them."""

import logging
import os
import secrets
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from warpsweep.config import Config, WandbConfig
from warpsweep.errors import InputError

if TYPE_CHECKING:
    from wandb import Run

log = logging.getLogger(__name__)

_SERVER_TIMEOUT_SECONDS = 20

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
    if mode == "online" and not _has_credentials(mode):
        raise InputError("wandb.mode=online needs credentials: run `wandb login` first")


class RunStarter:
    """Starts the runs of one sweep, and remembers where they went."""

    def __init__(self, root: Path, group: str) -> None:
        self._folder = Path(os.environ.get("WANDB_DIR") or root)
        self._group = os.environ.get("WANDB_RUN_GROUP") or group
        self._server_failed = False
        self._any_offline = False
        self._project_url: str | None = None

    def start(self, config: Config, name: str) -> "Run":
        mode = requested_mode(config.wandb)
        if mode != "offline" and not self._server_failed and _has_credentials(mode):
            try:
                run = self._init(config, name, "online")
            except Exception as error:
                cause = str(error).partition("\n")[0]
                log.warning(f"W&B cannot log online, so it logs offline: {cause}")
                self._server_failed = True
            else:
                self._project_url = run.project_url
                return run
        run = self._init(config, name, "offline")
        self._any_offline = True
        return run

    def advice(self) -> Sequence[str]:
        lines = [f"W&B runs are in {self._project_url}, group {self._group}"] * bool(
            self._project_url
        )
        if self._any_offline:
            runs = shlex.quote(str(self._folder / "wandb"))
            lines += [
                "W&B logged offline.",
                f"  View the runs: wandb leet {runs}",
                f"  Upload them:   wandb login && wandb sync {runs}/offline-run-*",
            ]
        return lines

    def _init(self, config: Config, name: str, mode: Literal["online", "offline"]) -> "Run":
        import wandb

        settings = wandb.Settings(
            console="off",
            init_timeout=_SERVER_TIMEOUT_SECONDS,
            finish_timeout=_SERVER_TIMEOUT_SECONDS,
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
        run: Run = wandb.init(
            # A WANDB_RUN_ID from the shell would fold every trial into one run.
            id=secrets.token_hex(6),
            name=name,
            group=self._group,
            project=config.wandb.project or os.environ.get("WANDB_PROJECT") or "warpsweep",
            entity=config.wandb.entity,
            tags=config.wandb.tags or None,
            config=config.as_dict(),
            dir=self._folder,
            mode=mode,
            reinit="create_new",
            settings=settings,
        )
        return run


def _has_credentials(mode: str) -> bool:
    """False also after `wandb offline`, unless `mode` insists on being online."""
    import wandb

    if mode == "online":
        wandb.setup(wandb.Settings(mode="online"))
    return wandb.login(prompt=False, verify=False)
