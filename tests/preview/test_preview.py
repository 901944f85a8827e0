import jax
import numpy as np
import pytest
from PIL import Image
from scipy.ndimage import map_coordinates

from warpsweep.cli import preview
from warpsweep.data import Split, fit_preprocessor
from warpsweep.errors import InputError
from warpsweep.report import preview as figure
from warpsweep.report.samples import displacement_fields, distorted_samples
from warpsweep.training.batches import DataLoader, as_nhwc, settings_of

NOISE = np.random.default_rng(0).integers(0, 256, (4, 16, 16, 1), np.uint8)


@pytest.fixture(scope="module")
def config(configure):
    return configure("augment=affine_elastic", "preprocess=scale", "train.batch_size=4", "seed=3")


def test_samples_are_what_training_makes_and_white_paper_stays_white(config):
    pages = np.full_like(NOISE, 255)
    pages[:, 7:9, 7:9] = NOISE[:, 7:9, 7:9]
    train = Split(pages, np.zeros(4, np.int32))
    make_batches = jax.jit(DataLoader.of(config, (), pages.shape, 2).make_batches)
    fitted = fit_preprocessor(config.preprocess, pages)
    batch = make_batches(settings_of(config, ()), np.arange(4), train, fitted, 0)
    samples = distorted_samples(config, pages)
    np.testing.assert_allclose(samples, as_nhwc(batch.images)[0] * 255, atol=0.51)
    assert (samples != pages).any()
    assert (samples[:, [0, -1]] == 255).all()
    assert (samples[:, :, [0, -1]] == 255).all()


def test_the_fields_are_those_behind_the_samples(config):
    fields, samples = displacement_fields(config, 4, (16, 16)), distorted_samples(config, NOISE)
    for image, field, sample in zip(NOISE[..., 0], fields, samples[..., 0], strict=True):
        inside = ~np.isnan(field[0])
        assert inside.mean() > 0.5
        places = (np.indices((16, 16)) + field)[:, inside]
        expected = map_coordinates(image.astype(float), places, order=1, mode="nearest")
        np.testing.assert_allclose(sample[inside], expected, atol=1)


@pytest.mark.filterwarnings("error:Glyph")
def test_any_class_name_is_drawn_and_no_file_is_lost(tmp_path, write_images, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    write_images(tmp_path / "images", {r"$\nonsense{$": 5, "猫\U00013000\t": 5})
    (tmp_path / "preview.png").write_text("mine")
    lists = ["augment.alpha=0,20", "augment.sigma=3,4"]
    assert preview.run(["data=folder", "data.path=images", *lists]) == 0
    assert capsys.readouterr().out == "preview-2.png\n"
    assert (tmp_path / "preview.png").read_text() == "mine"
    with Image.open("preview-2.png") as picture:
        colours = np.asarray(picture.convert("RGB"))
    assert (colours == (0xD1, 0x41, 0x0C)).all(-1).sum() > 1000  # The arrows and the frame.


def test_lists_set_the_grid_and_out_names_the_file(bands, tmp_path, monkeypatch):
    def describe(config, dataset, alphas, sigmas):
        return f"{config.augment.alpha} {alphas} {sigmas}".encode()

    monkeypatch.setattr(figure, "draw_preview", describe)
    (tmp_path / "a.PNG").touch()
    preview.run([*bands, "--out", str(tmp_path / "a.PNG"), "augment.alpha=range(10,40,10)"])
    assert (tmp_path / "a.PNG").read_text() == "20.0 [10.0, 20.0, 30.0] []"


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("--out notes.txt", "must name a .png"),
        ("seed=0,1", "seed=0,1 is a sweep"),
        ("augment.alpha=range(0,1000000000)", "must list 1 to 10"),
        ("augment.sigma=0,4", "augment.sigma should be greater than 0"),
    ],
)
def test_faults_are_named(line, message):
    with pytest.raises(InputError, match=message):
        preview.run(line.split())


def test_a_users_augmentation_is_drawn(bands, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "flat.py").write_text("def f(key, image, level):\n    return 0 * image + level\n")
    preview.run([*bands, "++augment.image._target_=flat.f", "++augment.image.level=0.6"])
    with Image.open("preview.png") as picture:
        assert (np.asarray(picture.convert("RGB")) == 153).all(-1).sum() > 24 * 100**2
