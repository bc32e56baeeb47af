"""The questions of a GRPO run: checked before it starts, and drawn in an order that a resumed run repeats."""

import hashlib
import logging

from datasets import Dataset, Image
from tqdm import tqdm
from trl.trainer.utils import RepeatSampler

from dataset_scripts.record import Record
from modeling_rivcot.boxes import Size
from modeling_rivcot.conversation import PICTURE, write_prompt
from modeling_rivcot.limits import InputError
from modeling_rivcot.pictures import load_picture
from modeling_rivcot.renderer import Renderer

from ..rows import check_columns, record_of

logger = logging.getLogger(__name__)


def _check(record: Record, renderer: Renderer, sizes: dict[bytes, Size]) -> None:
    """`sizes` remembers the pictures that have been read, since questions share them."""
    if not record.solution.answers:
        raise InputError("it has no answer")
    digest = hashlib.sha256(record.image).digest()
    if digest not in sizes:
        sizes[digest] = load_picture(record.image).size
    prompt = write_prompt(record.question, renderer.recipe, record.solution.entities).replace(PICTURE, "")
    length = len(renderer.opening(prompt, [renderer.scene_shape(sizes[digest])]))
    if length >= renderer.room:
        raise InputError(f"the question takes {length} tokens, and the model has room for {renderer.room}")


def usable_rows(table: Dataset, name: str, renderer: Renderer) -> Dataset:
    """The rows with an answer and a readable picture, which stays encoded. The others are named and left out."""
    if not isinstance(table, Dataset):
        raise InputError(f'{name} must be one split, such as `load_dataset(NAME)["train"]`, and not streamed')
    check_columns(table.column_names)
    table = table.cast_column("image", Image(decode=False))
    kept: list[int] = []
    sizes: dict[bytes, Size] = {}
    for index, row in enumerate(tqdm(table, f"Checking {name}", leave=False, disable=None)):
        try:
            _check(record_of(row), renderer, sizes)
        except InputError as error:
            logger.warning("Skipped row %s of %s: %s", row["id"], name, error)
        else:
            kept.append(index)
    if not kept:
        raise InputError(f"no row of {name} can be trained on")
    return table.select(kept, keep_in_memory=True)


class GroupOrder(RepeatSampler):
    """TRL's own shuffles on from epoch to epoch, so a resumed run would get the first epoch's order again."""

    def set_epoch(self, epoch: int) -> None:
        if self.shuffle:
            self.generator.manual_seed(self.seed * 1_000_003 + epoch)
