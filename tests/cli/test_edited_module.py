NET = """
from flax import linen as nn

class Net(nn.Module):
    num_classes: int

    @nn.compact
    def __call__(self, x, *, train):
        return nn.Dense(self.num_classes)(nn.relu(x).reshape(len(x), -1))
"""


def test_resume_and_rerun_say_that_the_module_was_edited(warpsweep, bands, tmp_path):
    (tmp_path / "net.py").write_text(NET)
    model = "model=custom", "model._target_=net.Net", "augment=none", "train.epochs=1"
    warpsweep("train", *bands, *model, "wandb.mode=disabled", "hydra.run.dir=a", cwd=tmp_path)
    assert "edited" not in warpsweep("resume", "a", cwd=tmp_path).stderr
    (tmp_path / "net.py").write_text(NET.replace("relu", "sigmoid"))
    assert "net.py has been edited" in warpsweep("resume", "a", cwd=tmp_path).stderr
    assert "Changed: net.py" in warpsweep("rerun", "a", "--out", "b", cwd=tmp_path).stdout
