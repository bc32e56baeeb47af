import pytest
import torch

from rivcot import load_model

from ...commands import flags, rivcot
from ...stripes import ROWS

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")


@pytest.mark.parametrize(
    "changes", [{"vision_learning_rate": 1e-4}, {"use_peft": True}, {"use_peft": True, "load_in_4bit": True}]
)
def test_training_with_the_gpu_defaults(stock, stripes, tmp_path, changes):
    run = flags(model_name_or_path=stock(), dataset_name=stripes, output_dir=tmp_path, learning_rate=1e-2, **changes)
    assert rivcot("train", *run, "--max_steps", 3) == 0
    before, after = (load_model(folder) for folder in (stock(), tmp_path))
    assert after.device.type == "cuda" and after.reason(ROWS[0], max_new_tokens=5).answer
    assert not torch.equal(*(model.model.language_model.layers[0].mlp.up_proj.weight for model in (before, after)))
