"""checkpoint/form.json: the form that `predict` brings new images into."""

from pydantic import BaseModel, ValidationError

from warpsweep.config import Config
from warpsweep.data.form import Form
from warpsweep.errors import InputError
from warpsweep.store.files import write_record
from warpsweep.store.result import Result
from warpsweep.store.trial import TrialFolder

# What `Form.of` finds in MNIST, with ranges that hold all of its 70,000 images.
_MNIST = Form(
    paper=(0,),
    pen=(255,),
    size=20 / 28,
    centre=(14.5 / 28, 14.5 / 28),
    weight=0.09,
    centred_by_mass=True,
    fills_frame=False,
    widest=2,
    most_characters=1,
    longest=4.5,
    smallest=10 / 28,
    ranges=(
        *(("paper", 0, 6), ("grain", 0, 6), ("contrast", 242, 255), ("halo", 0, 12)),
        *(("size", 14, 21), ("row", 13, 16), ("column", 13, 16)),
        *(("excess_width", -20, 12), ("stroke", 1.1, 8.4)),
    ),
)


class _Record(BaseModel):
    form: Form | None  # None if images are to be left as they are.


def write_form(folder: TrialFolder, form: Form | None) -> None:
    write_record(folder.checkpoint / "form.json", _Record(form=form))


def read_form(folder: TrialFolder, config: Config, result: Result) -> Form | None:
    if (path := folder.checkpoint / "form.json").exists():
        try:
            return _Record.model_validate_json(path.read_bytes()).form
        except ValidationError:
            raise InputError(f"{path} is damaged. Copy it again, or predict with --as-is") from None
    if result.format > 1:
        raise InputError(f"{path} is missing. Copy the whole folder")
    # Format 1 recorded no form, so it is known only where the data set is.
    return _MNIST if config.data.source in ("mnist", "mnist5k") else None
