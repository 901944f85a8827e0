"""warpsweep preview"""

import argparse
from itertools import count, islice
from pathlib import Path

from warpsweep.cli.arguments import parse_with_overrides
from warpsweep.compose.composer import PRIMARY_CONFIG, open_hydra
from warpsweep.compose.overrides import parse
from warpsweep.errors import InputError

_GRID_KEYS = ("augment.alpha", "augment.sigma")
_MOST_GRID_VALUES = 10


def run(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="warpsweep preview",
        description="Draw training images, their displacement fields and distorted copies, and a "
        "grid over the elastic distortion's alpha and sigma.",
        epilog="Lists set the grid: warpsweep preview augment.alpha=10,20,40 augment.sigma=3,5",
    )
    parser.add_argument("overrides", nargs="*", metavar="OVERRIDE", help="as for warpsweep train")
    parser.add_argument(
        "--out", type=Path, metavar="FILE.png", help="default: preview.png, numbered if it exists"
    )
    parser.add_argument("--config-dir", "-cd", type=Path, metavar="DIR", help="your own configs")
    args = parse_with_overrides(parser, argv)
    if args.out and (args.out.suffix.lower() != ".png" or args.out.is_dir()):
        raise InputError(f"--out {args.out} must name a .png file")

    from warpsweep.compose.invocation import Invocation
    from warpsweep.config import Config

    with open_hydra([args.config_dir] if args.config_dir else []) as hydra:

        def configure(overrides: list[str]) -> Config:
            invocation = Invocation.single(hydra, PRIMARY_CONFIG, overrides, "preview one of them")
            return invocation.single_job(Path()).trial.config

        single, lists = _part_lists(args.overrides)
        config = configure(single)
        alphas, sigmas = (
            [configure([*single, line]).augment.value_of(name) for line in lists.get(key, [])]
            for key, name in zip(_GRID_KEYS, ("alpha", "sigma"), strict=True)
        )

    from warpsweep.data import load_dataset
    from warpsweep.processes import environment, worker_environment

    dataset = load_dataset(config.data)

    # As in training, so that compiled programs are cached; but leaving the GPU to a running sweep.
    with environment(worker_environment(threads=1) | {"JAX_PLATFORMS": "cpu"}):
        from warpsweep.report.preview import draw_preview

        picture = draw_preview(config, dataset, alphas, sigmas)
    out = args.out.expanduser() if args.out else _unused_name()
    out.parent.mkdir(parents=True, exist_ok=True)
    out.write_bytes(picture)
    print(out)
    return 0


def _part_lists(overrides: list[str]) -> tuple[list[str], dict[str, list[str]]]:
    """The overrides with each list cut to its middle value, and by key, one for each value."""
    single, lists = [], {}
    for line, parsed in zip(overrides, parse(overrides), strict=True):
        key = parsed.key_or_group
        if key == "sweep" or (parsed.is_sweep_override() and key not in _GRID_KEYS):
            raise InputError(f"{line} is a sweep. preview takes lists only for alpha and sigma")
        if not parsed.is_sweep_override():
            single.append(line)
            continue
        values = parsed.sweep_string_iterator() if parsed.is_discrete_sweep() else iter(())
        lists[key] = [
            f"{parsed.get_key_element()}={value}" for value in islice(values, _MOST_GRID_VALUES + 1)
        ]
        if not 0 < len(lists[key]) <= _MOST_GRID_VALUES:
            raise InputError(f"{line} must list 1 to {_MOST_GRID_VALUES} values")
        single.append(lists[key][len(lists[key]) // 2])
    return single, lists


def _unused_name() -> Path:
    names = (Path(f"preview-{number}.png" if number > 1 else "preview.png") for number in count(1))
    return next(name for name in names if not name.exists())
