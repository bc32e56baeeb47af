"""Training the translation model with the denoising, back-translation and bias-robust losses."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice, takewhile
from pathlib import Path
from random import Random

import torch
from PIL import Image
from torch import Tensor
from tqdm import trange
from transformers import AutoConfig, get_cosine_schedule_with_warmup

from dataset_scripts.reader import open_split, open_splits
from dataset_scripts.record import Record
from modeling_rivcot.limits import InputError
from modeling_rivcot.pictures import load_picture, shrunk

from ...hub.cards import origin_of, write_card
from ...outputs.writing import new_folder
from ...resources import public_name
from ..cobra.programs import Program
from ..cobra.stored_pairs import StoredPair, stored_pairs
from .settings import LOSSES
from .translator import (
    AS_PROGRAM,
    AS_QUESTION,
    END,
    FIRST_SLOT,
    FIRST_WORD,
    LONGEST,
    PAD,
    SLOTS,
    Translator,
    TranslatorConfig,
    padded,
    picture_features,
    words_of,
)

_BATCH = 24  # pairs
_BACK_EVERY = 4  # steps, since it has to generate
_Tokens = list[int]


def with_thumbnails(records: Iterable[Record], dataset: str) -> list[StoredPair]:
    """The pairs with their pictures made small, which is all that the translator reads of them."""

    def small(record: Record) -> Record:
        picture = shrunk(load_picture(record.image), 64)
        return replace(record, image=b"P6 %d %d 255\n" % picture.size + picture.tobytes())

    return stored_pairs(map(small, records), dataset)


def _noised(tokens: _Tokens, rng: Random) -> _Tokens:
    """With a token dropped now and then, and neighbours swapped."""
    kept = [(place + rng.uniform(0, 2), token) for place, token in enumerate(tokens) if rng.random() > 0.1]
    return [token for _, token in sorted(kept)] or tokens


def _disguised(question: _Tokens, program: _Tokens, rng: Random) -> tuple[_Tokens, _Tokens]:
    """Some words made unknown, and some unknown ones put in, as in a question about other things in other words."""
    slots = rng.sample(range(FIRST_SLOT, FIRST_WORD), SLOTS)
    name = list(takewhile(lambda token: token >= FIRST_WORD, program[1:])) if rng.random() < 0.2 else []
    unknown = (token for token in dict.fromkeys(question) if rng.random() < 0.08 or token in name)
    hidden = dict(zip(unknown, slots[2:], strict=False))
    question, program = ([hidden.get(token, token) for token in own] for own in (question, program))
    for slot in slots[:2]:
        if rng.random() < 0.3 and len(question) < LONGEST:
            question.insert(rng.choice((0, 0, len(question) - 1, rng.randrange(len(question)))), slot)
    return question, program


def _predicted(
    model: Translator, sources: Sequence[_Tokens], pictures: Tensor | None, targets: Sequence[_Tokens], language: int
) -> tuple[Tensor, Tensor]:
    """The log-probabilities at each place of the targets, and the loss."""
    chances = model(padded(sources), pictures, padded([[language, *target] for target in targets]))
    labels = padded([[*target, END] for target in targets])
    return chances * (labels != PAD)[..., None], torch.nn.functional.nll_loss(
        chances.transpose(1, 2), labels, ignore_index=PAD
    )


def losses_of(
    model: Translator, batch: Sequence[tuple[_Tokens, _Tokens, Tensor]], wanted: Iterable[str], rng: Random
) -> Iterator[Tensor]:
    """`batch` has each pair's question, its program, and its two pictures' features."""
    questions, programs = (list(own) for own in zip(*(_disguised(q, p, rng) for q, p, _ in batch), strict=True))
    pictures, half = torch.stack([features for _, _, features in batch], 1), len(batch) // 2  # [2, pairs, ...]
    # Other datasets' pictures look nothing like the pairs', and must not throw the program off.
    strength = torch.rand(len(batch), 1, 1) * (torch.rand(len(batch), 1, 1) < 0.5)
    pictures = pictures.lerp(torch.rand(len(batch), 1, 1) - 0.5 + 0.2 * torch.randn_like(pictures[0]), strength)
    if "bias-robust" in wanted:
        # The only loss that sees a question beside its program: for both pictures, and the two must agree.
        chances, loss = _predicted(model, questions * 2, pictures.flatten(0, 1), programs * 2, AS_PROGRAM)
        first, second = chances.chunk(2)
        yield loss + ((first.exp() - second.exp()) * (first - second)).sum() / (first[..., 0] != 0).sum() / 2
    # The other two take questions from one half of the batch and programs from the other.
    questions, pictures, programs = questions[:half], pictures[0, :half], programs[half:]
    if "denoising" in wanted:
        yield _predicted(model, [_noised(own, rng) for own in questions], pictures, questions, AS_QUESTION)[1]
        yield _predicted(model, [_noised(own, rng) for own in programs], None, programs, AS_PROGRAM)[1]
    if "back-translation" in wanted:
        yield _predicted(model, model.write(questions, pictures, AS_PROGRAM), None, questions, AS_QUESTION)[1]
        asked = model.write(programs, None, AS_QUESTION, 2 + max(map(len, questions)))
        yield _predicted(model, [own or [END] for own in asked], None, programs, AS_PROGRAM)[1]


def train_translator(
    pairs: Sequence[StoredPair], steps: int, losses: Sequence[str] = LOSSES, seed: int = 0
) -> Translator:
    if not losses or steps < 1:
        raise InputError("training needs at least one loss and one step")
    torch.manual_seed(seed)
    texts = [text for pair in pairs for text in (pair.question, *(step.parameter for step in pair.program))]
    config = TranslatorConfig(words_of(" ".join(texts)), word_forms="dictionary")
    model, rng = Translator(config), Random(seed)
    rows = [
        (
            model.question_tokens(pair.question)[0],
            model.program_tokens(pair.program)[:LONGEST],
            torch.stack([picture_features(load_picture(pair.records[i].image)) for i in (0, -1)]),
        )
        for pair in pairs
    ]
    optimiser = torch.optim.AdamW(model.parameters(), 3e-3, betas=(0.9, 0.98), fused=True)
    schedule = get_cosine_schedule_with_warmup(optimiser, steps // 20, steps)
    for step in trange(steps, desc="Training", disable=None, leave=False):
        # Back-translation waits until the other losses have given it something to translate with.
        resting = len(losses) > 1 and (step < steps // 4 or step % _BACK_EVERY)
        wanted = [name for name in losses if not (resting and name == "back-translation")]
        torch.stack(list(losses_of(model, rng.choices(rows, k=_BATCH), wanted, rng))).sum().backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimiser.step()
        schedule.step()
        optimiser.zero_grad()
    return model.eval()


def translate_all(model: Translator, asked: Iterable[tuple[Image.Image, str]]) -> Iterator[Program]:
    rows = iter(asked)
    while batch := list(islice(rows, 128)):
        yield from model.translate(*zip(*batch, strict=True))


def exact_share(model: Translator, pairs: Sequence[StoredPair]) -> float:
    """The share of the pairs' rows whose whole program, with its parameters, is predicted."""
    rows = [(record, pair) for pair in pairs for record in pair.records]
    programs = translate_all(model, ((load_picture(record.image), pair.question) for record, pair in rows))
    return sum(program == pair.program for program, (_, pair) in zip(programs, rows, strict=True)) / len(rows)


def build_translator(dataset: str, out: Path, steps: int, losses: Sequence[str], seed: int) -> float | None:
    """Train on the split `train`, and give the exact share on `test` if there is one."""
    pairs, splits = with_thumbnails(open_split(dataset, "train").records(), dataset), open_splits(dataset)
    with new_folder(out) as folder:
        model = train_translator(pairs, steps, losses, seed)
        share = exact_share(model, with_thumbnails(splits["test"].records(), dataset)) if "test" in splits else None
        model.save_pretrained(folder)
        facts: dict[str, object] = {
            "name": out.resolve().name,
            "dataset": public_name(dataset),
            "origin": origin_of(dataset)[0],
        }
        facts.update(pairs=len(pairs), steps=steps, losses=losses, seed=seed, share=share)
        write_card(folder, "translator.md", {"library_name": "transformers", "tags": ["rivcot", "coct"]}, **facts)
    return share


def load_translator(source: str) -> Translator:
    try:
        if not isinstance(AutoConfig.from_pretrained(source, trust_remote_code=False), TranslatorConfig):
            raise ValueError("it is another kind of model")
        return Translator.from_pretrained(source).eval()
    except (OSError, ValueError) as error:
        cause = str(error).splitlines()[0].rstrip(".")
        raise InputError(f"cannot load the translator {source!r}: {cause}. `rivcot translator` trains one") from None
