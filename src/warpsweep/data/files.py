"""Find image files in folders as people keep them, and say what was passed over."""

import logging
import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from operator import attrgetter
from pathlib import Path

from warpsweep.data.pixels import IMAGE_SUFFIXES
from warpsweep.errors import InputError

log = logging.getLogger(__name__)

# What operating systems, file servers and tools leave behind. Nobody misses these.
_LITTER = {
    *(".ds_store", "__macosx", ".appledouble", ".fseventsd", ".spotlight-v100", "icon\r"),
    *(".temporaryitems", "thumbs.db", "ehthumbs.db", "desktop.ini", "$recycle.bin"),
    *("system volume information", "lost+found", ".thumbnails", "@eadir", "#recycle"),
    *(".ipynb_checkpoints", ".virtual_documents", "__pycache__", ".git", ".cache"),
}
_LITTER_PREFIXES = ("._", ".trash")
_OURS = "that hold warpsweep's own output"
_OUR_RECORDS = ".warpsweep", ".state.json", ".standing.json"
_REPORT = re.compile(r"report(-\w+)?\.html")
_MOST_FAULTS_SHOWN = 100


def find_images(paths: Iterable[str | os.PathLike[str]]) -> list[str]:
    """The image files among `paths` and in their folders, at any depth, in a fixed order."""
    listing, found = Listing(), list[str]()
    names = [str(Path(path).expanduser()) for path in paths]
    for name in names:
        if Path(name).is_dir():
            found += listing.images_in(name, even_ours=True)
        elif not Path(name).exists():
            listing.faults.append(f"{name} does not exist")
        elif _has_image_suffix(name):
            found.append(name)
        else:
            listing.skip(name)
    listing.give_notice()
    listing.refuse_faults()
    if not found:
        raise InputError(f"there are no images in {some_of(names)}")
    return found


class Listing:
    """Walks folders, and remembers what it skipped and why."""

    def __init__(self) -> None:
        self._skipped: defaultdict[str, list[str]] = defaultdict(list)
        self.faults: list[str] = []
        self.doubts: list[str] = []  # Faults only where the folders are to be classes.

    @property
    def outputs_seen(self) -> int:
        return len(self._skipped.get(_OURS, ()))

    def refuse_faults(self) -> None:
        refuse_all(self.faults, "files or folders cannot be used")

    def skip(self, path: str, reason: str = "that are not images of a known format") -> None:
        self._skipped[reason].append(path)

    def give_notice(self) -> None:
        for reason, paths in self._skipped.items():
            log.warning(f"skipped {len(paths):,} item(s) {reason}: {some_of(paths)}")

    def contents(self, folder: str) -> tuple[list[str], list[str]]:
        """The folders and the image files that lie directly in `folder`."""
        folders, images = list[str](), list[str]()
        for entry in filter(self._is_wanted, _entries(folder)):
            (folders if entry.is_dir() else images).append(entry.path)
        return folders, images

    def images_in(self, folder: str, *, even_ours: bool = False) -> list[str]:
        entries, images = _entries(folder), list[str]()
        if not even_ours and any(entry.name in _OUR_RECORDS for entry in entries):
            self.skip(folder, _OURS)
            return []
        for entry in filter(self._is_wanted, entries):
            images += self.images_in(entry.path) if entry.is_dir() else [entry.path]
        if not even_ours and any(map(_is_our_report, entries)):
            if images:
                self.doubts.append(
                    f"{folder} holds both a report of warpsweep's and images such as {images[0]}. "
                    "If they are no class, move the folder. If they are, move the report"
                )
            else:
                self.skip(folder, _OURS)
        return images

    def _is_wanted(self, entry: os.DirEntry[str]) -> bool:
        name = entry.name.lower()
        if name in _LITTER or name.startswith(_LITTER_PREFIXES):
            return False
        is_folder, is_image = entry.is_dir(), _has_image_suffix(name)
        if name.startswith("."):
            if is_folder or is_image:
                self.skip(entry.path, "that are hidden")
        elif is_folder and entry.is_symlink() and _leads_back(Path(entry)):
            self.skip(entry.path, "that link back to a folder above them")
        elif is_folder and _has_our_name(Path(entry)):
            self.skip(entry.path, _OURS)
        elif is_folder or (is_image and entry.is_file()):
            return True
        elif is_image and entry.is_symlink():
            self.faults.append(f"{entry.path} is a link to a file that does not exist")
        else:
            self.skip(entry.path)
        return False


def refuse_all(faults: Sequence[str], summary: str) -> None:
    """Name the faults together, so that one round of mending is enough."""
    if len(faults) == 1:
        raise InputError(faults[0])
    if faults:
        more = len(faults) - _MOST_FAULTS_SHOWN
        lines = [*faults[:_MOST_FAULTS_SHOWN], *[f"and {more:,} more"] * (more > 0)]
        raise InputError("\n  ".join([f"{len(faults):,} {summary}:", *lines]))


def some_of(names: list[str], shown: int = 3) -> str:
    more = f" and {len(names) - shown:,} more" if len(names) > shown else ""
    return ", ".join(names[:shown]) + more


def _has_image_suffix(name: str) -> bool:
    return name.lower().endswith(IMAGE_SUFFIXES)


def _entries(folder: str) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as scan:
            entries = sorted(scan, key=attrgetter("name"))
    except OSError as error:
        raise InputError(f"{error.filename} cannot be read: {error.strerror}") from None
    # macOS stores accents apart from their letters, which would change the order.
    return sorted(entries, key=lambda entry: unicodedata.normalize("NFC", entry.name))


def _is_our_report(entry: os.DirEntry[str]) -> bool:
    if not (entry.name.endswith(".html") and _REPORT.fullmatch(entry.name) and entry.is_file()):
        return False
    with Path(entry).open("rb") as page:
        return b"warpsweep report</title>" in page.read(4096)


def _has_our_name(folder: Path) -> bool:
    """With data.path=., outputs/DATE, multirun/DATE and report-figures lie among the classes."""
    if folder.name.startswith("report") and folder.name.endswith("-figures"):
        return folder.with_name(f"{folder.name.removesuffix('-figures')}.html").is_file()
    return folder.name in ("outputs", "multirun") and all(
        re.fullmatch(r"\d{4}-\d\d-\d\d|\..*", each.name) for each in folder.iterdir()
    )


def _leads_back(link: Path) -> bool:
    target = link.resolve()
    return any(parent.resolve().is_relative_to(target) for parent in link.parents)
