"""Sets written by TFDS itself, which needs no TensorFlow for encoded images in these formats."""

import io
import shutil

import numpy as np
import pytest
from PIL import Image

from warpsweep.config import DataConfig
from warpsweep.data import load_dataset, records
from warpsweep.errors import InputError

COUNTS = {"train": 20, "validation": 6, "test": 4, "extra": 2}


def picture(split, number):
    return np.random.default_rng([len(split), number]).integers(0, 256, (8, 10, 3), np.uint8)


def examples(split):
    for number in range(COUNTS[split]):
        file = io.BytesIO()
        Image.fromarray(picture(split, number)).save(file, "PNG")
        label = -1 if split == "test" else 1 + number % 2
        yield number, {"photo": file.getvalue(), "kind": label, "more": {"half": number // 2 % 2}}


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    import tensorflow_datasets as tfds

    class Toy(tfds.core.GeneratorBasedBuilder):
        VERSION = tfds.core.Version("1.10.0")
        BUILDER_CONFIGS = tuple(tfds.core.BuilderConfig(name=name) for name in ("usual", "other"))

        def _info(self):
            features = {
                "photo": tfds.features.Image(),
                "kind": tfds.features.ClassLabel(names=["unused", "even", "odd"]),
                "more": {"half": tfds.features.ClassLabel(num_classes=2)},
            }
            return tfds.core.DatasetInfo(
                builder=self,
                features=tfds.features.FeaturesDict(features),
                supervised_keys=("photo", "kind"),
            )

        def _split_generators(self, manager):
            return {split: examples(split) for split in COUNTS}

        def _generate_examples(self):
            raise NotImplementedError

    root = tmp_path_factory.mktemp("tfds")
    settings = tfds.download.DownloadConfig(try_download_gcs=False, num_shards=2)
    for config, file_format in {"usual": "array_record", "other": "parquet"}.items():
        builder = Toy(data_dir=root, config=config, file_format=file_format)
        builder.download_and_prepare(download_config=settings)
    (root / "toy" / "usual" / "1.9.0").mkdir()
    (root / "toy" / "usual" / "1.9.0" / "dataset_info.json").write_text("an older, broken one")
    return root


def load(root, name="toy", **settings):
    return load_dataset(DataConfig(source="tfds", name=name, path=root, **settings))


def test_a_prepared_set_keeps_each_image_with_its_label(root, caplog):
    data = load(root)
    assert data.classes == ("even", "odd")
    assert (data.train.size, data.val.size, data.test.size) == (16, 6, 4)
    for split, origin in [(data.train, "train"), (data.test, "train"), (data.val, "validation")]:
        expected = {picture(origin, n).tobytes(): n % 2 for n in range(COUNTS[origin])}
        assert [expected[image.tobytes()] for image in split.images] == split.labels.tolist()
    for notice in ("split 'extra'", "4 test image(s) that have no label", "no images: unused"):
        assert notice in caplog.text


def test_a_set_is_found_by_config_version_folder_or_environment(root, configure, monkeypatch):
    expected = load(root).fingerprint
    assert load(root, "toy/other:1.*.*").fingerprint == expected
    assert load(root / "toy" / "usual" / "1.10.0").fingerprint == expected
    with pytest.raises(InputError, match="holds toy, not"):
        load(root / "toy" / "usual" / "1.10.0", "mnist")
    monkeypatch.setenv("TFDS_DATA_DIR", str(root))
    config = configure("data=tfds", "data.name=toy/usual:1.10.0")
    assert load_dataset(config.data).fingerprint == expected


def test_another_label_and_size_can_be_chosen(root):
    data = load(root, label="more/half", size=5)
    assert (data.classes, data.image_shape, data.train.size) == (("0", "1"), (5, 5, 3), 20)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"name": "mnist"}, r"not prepared in .*toy/other/1.10.0.*warpsweep\[tfds\]"),
        ({"name": "huggingface:mnist"}, "not of the form"),
        ({"name": "toy:1.9.0"}, "cannot read its description"),
        ({"label": "knd"}, "Did you mean kind"),
    ],
)
def test_faults_are_named(root, settings, message, monkeypatch):
    monkeypatch.setattr("warpsweep.data.tfds_folder.find_spec", lambda name: None)
    with pytest.raises(InputError, match=message):
        load(root, **settings)


def test_a_shard_that_is_cut_short_is_named(root, tmp_path):
    shutil.copytree(root / "toy", tmp_path / "toy")
    shard = next(tmp_path.glob("toy/usual/*/toy-train*00001-of*"))
    shard.write_bytes(shard.read_bytes()[:500])
    with pytest.raises(InputError, match=f"{shard.name} is damaged"):
        load(tmp_path)


# What tf.io.TFRecordWriter of TensorFlow 2.22 writes for b"warp", b"" and b"sweep".
TFRECORD = bytes.fromhex(
    "04000000000000004245520477617270a0479a43000000000000000029039807d8ea82a2"
    "0500000000000000eab2043e7377656570b71276a1"
)


def test_tfrecord_is_read_as_tensorflow_writes_it_and_any_damage_is_seen(tmp_path):
    path = tmp_path / "shard"
    path.write_bytes(TFRECORD)
    assert list(records._tfrecord(path)) == [b"warp", b"", b"sweep"]
    for place in range(len(TFRECORD)):
        path.write_bytes(TFRECORD[:place] + bytes([TFRECORD[place] ^ 1]) + TFRECORD[place + 1 :])
        with pytest.raises(ValueError, match="checksum"):
            list(records._tfrecord(path))
