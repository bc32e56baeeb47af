"""Open-vocabulary detectors through transformers. Each box that they give has exactly one of the asked labels."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol, TypeVar

import torch
from PIL import Image
from torch import Tensor
from transformers import (
    AutoConfig,
    AutoModelForZeroShotObjectDetection,
    AutoProcessor,
    BatchEncoding,
    PreTrainedModel,
    ProcessorMixin,
)

from modeling_rivcot.boxes import Box
from modeling_rivcot.limits import InputError

from ..devices import pick_device
from ..inference.speed.kernels import fast_linears
from ..resources import model_identity

# The least confidence of a box. OWL-ViT's is chosen on training photos, GroundingDINO's is the paper's, and OWLv2's is
# the default of its reader in transformers.
THRESHOLDS = {"owlvit": 0.04, "owlv2": 0.1, "grounding-dino": 0.4}
_CANDIDATES = 20  # kept for each label
Loaded = TypeVar("Loaded", covariant=True)


class _AutoClass(Protocol[Loaded]):
    def from_pretrained(self, source: str, /, *, trust_remote_code: bool) -> Loaded: ...


@dataclass(frozen=True)
class Detection:
    label: str
    box: Box
    score: float


def _detections(labels: Sequence[str], scores: Tensor, centred: Tensor) -> list[Detection]:
    """From `scores` [boxes, labels] and `centred` [boxes, 4] as centre and size. The best come first."""
    corners = torch.cat([centred[:, :2] - centred[:, 2:] / 2, centred[:, :2] + centred[:, 2:] / 2], 1).clamp(0, 1)
    scores = scores * (corners[:, 2:] > corners[:, :2]).all(1, keepdim=True)  # such as a box in the padding
    best = scores.topk(min(_CANDIDATES, len(scores)), dim=0)
    found = [
        Detection(label, tuple(round(value, 5) for value in corners[index].tolist()), round(score, 5))
        for column, label in enumerate(labels)
        for score, index in zip(best.values[:, column].tolist(), best.indices[:, column].tolist(), strict=True)
        if score > 0
    ]
    return sorted(found, key=lambda detection: -detection.score)


class Detector:
    """Loads its weights when they are first needed, so a run whose results are cached never does."""

    def __init__(self, source: str, device: str | None = None) -> None:
        self.source, self.device = source, pick_device(device)
        self.kind: str = self._load(AutoConfig).model_type
        if self.kind not in THRESHOLDS:
            raise InputError(f"{source} is a {self.kind!r} model; the supported detectors are {', '.join(THRESHOLDS)}")
        self.identity = model_identity(source)
        self._queries: dict[str, Tensor] = {}

    def _load(self, kind: _AutoClass[Loaded]) -> Loaded:
        try:
            return kind.from_pretrained(self.source, trust_remote_code=False)
        except (OSError, ValueError) as error:
            raise InputError(f"cannot load the detector {self.source!r}: {str(error).splitlines()[0]}") from None

    @cached_property
    def model(self) -> PreTrainedModel:
        # It is loaded in eval mode. Calling `eval` on a GPU would make transformers fetch kernels from the Hub.
        return self._load(AutoModelForZeroShotObjectDetection).to(self.device, torch.float32)

    @cached_property
    def processor(self) -> ProcessorMixin:
        return self._load(AutoProcessor)

    @torch.no_grad()
    def detect(self, pictures: Sequence[Image.Image], labels: Sequence[Sequence[str]]) -> list[list[Detection]]:
        """Candidates for each picture, in one batch. OWL encodes a picture object that is given twice once."""
        asked = [index for index, own in enumerate(labels) if own]
        run, found = self._dino if self.kind == "grounding-dino" else self._owl, {}
        if asked:
            with fast_linears(self.model):
                results = run([pictures[i] for i in asked], [list(dict.fromkeys(labels[i])) for i in asked])
            found = dict(zip(asked, results, strict=True))
        return [found.get(index, []) for index in range(len(pictures))]

    def _tokens(self, texts: list[str], limit: int, **options: object) -> BatchEncoding:
        tokenizer = self.processor.tokenizer
        options.update(truncation=True, max_length=limit, split_special_tokens=True, return_tensors="pt")
        return tokenizer(texts, padding=True, **options).to(self.device)

    def _owl(self, pictures: list[Image.Image], labels: list[list[str]]) -> list[list[Detection]]:
        model, distinct = self.model, {id(picture): picture for picture in pictures}
        new = sorted(set().union(*labels) - set(self._queries))
        if new:
            limit = model.config.text_config.max_position_embeddings
            tokens = self._tokens([f"a photo of a {label}" for label in new], limit)
            encoded = getattr(model, self.kind).get_text_features(tokens.input_ids, tokens.attention_mask)
            self._queries.update(zip(new, encoded.pooler_output, strict=True))
        pixels = self.processor.image_processor(list(distinct.values()), return_tensors="pt").pixel_values
        grid = model.image_embedder(pixels.to(self.device))[0]  # [pictures, rows, columns, width]
        patches = grid.flatten(1, 2)
        boxes, results = model.box_predictor(patches, grid).cpu(), []
        for picture, own in zip(pictures, labels, strict=True):
            at, (width, height) = list(distinct).index(id(picture)), picture.size
            queries = torch.stack([self._queries[label] for label in own])
            scores = model.class_predictor(patches[at : at + 1], queries[None])[0][0].sigmoid().cpu()
            # OWLv2 pads a picture to a square, and its boxes are shares of that square.
            padded = max(width, height) / torch.tensor([width, height] * 2) if self.kind == "owlv2" else 1
            results.append(_detections(own, scores, boxes[at] * padded))
        return results

    def _dino(self, pictures: list[Image.Image], labels: list[list[str]]) -> list[list[Detection]]:
        """A label's score is the best over its own tokens. The stock reader joins tokens of several labels instead."""
        # A full stop or a question mark would end the phrase for the model.
        phrases = [[re.sub(r"[.?]", " ", label.lower()) + ". " for label in own] for own in labels]
        limit = self.model.config.max_text_len
        tokens = self._tokens(["".join(own) for own in phrases], limit, return_offsets_mapping=True)
        offsets = tokens.pop("offset_mapping").cpu()  # [pictures, tokens, 2]
        pixels = self.processor.image_processor(pictures, return_tensors="pt").to(self.device)
        output, results = self.model(**tokens, **pixels), []
        for at, own in enumerate(phrases):
            lengths = torch.tensor([len(phrase) for phrase in own])
            first, last = offsets[at, :, :1], offsets[at, :, 1:]
            within = (first >= lengths.cumsum(0) - lengths) & (last <= lengths.cumsum(0) - 2) & (last > first)
            chances = output.logits[at, :, : len(within)].sigmoid().cpu()  # [boxes, tokens]
            results.append(_detections(labels[at], (chances[:, :, None] * within).amax(1), output.pred_boxes[at].cpu()))
        return results
