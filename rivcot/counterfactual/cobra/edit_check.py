"""Whether an edit took, judged by an image-text model on the crop of each place that it changed."""

from collections.abc import Sequence

import torch
from PIL import Image
from transformers import AutoModelForZeroShotImageClassification, AutoProcessor

from modeling_rivcot.boxes import crop_region
from modeling_rivcot.limits import InputError
from modeling_rivcot.pictures import cut

from ...devices import pick_device
from ...inference.speed.kernels import fast_linears
from ...resources import public_name
from .changes import Change


class EditChecker:
    def __init__(self, source: str, device: str | None = None) -> None:
        self.name, self.device = public_name(source), pick_device(device)
        try:
            self.model = AutoModelForZeroShotImageClassification.from_pretrained(source).to(self.device)
            self.processor = AutoProcessor.from_pretrained(source)
        except (OSError, ValueError) as error:
            raise InputError(f"cannot load the checker {source!r}: {str(error).splitlines()[0]}") from None

    @torch.no_grad()
    def took(self, pictures: Sequence[Image.Image], changes: Sequence[Change]) -> bool:
        """At every place, the original must fit the old words better than the new ones, and the edited one the new."""
        length = self.model.config.text_config.max_position_embeddings
        for change in changes:
            crops = [cut(picture, crop_region(change.box, 0.15, 0)) for picture in pictures]
            texts = [f"a photo of {words}." for words in (change.before, change.after)]
            padding = {"padding": "max_length", "max_length": length, "truncation": True}
            inputs = self.processor(images=crops, text=texts, return_tensors="pt", **padding).to(self.device)
            with fast_linears(self.model):
                if self.model(**inputs).logits_per_image.argmax(1).tolist() != [0, 1]:
                    return False
        return True
