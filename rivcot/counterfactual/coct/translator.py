"""The translation model: a small encoder-decoder from a picture and a question to a program."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TypedDict

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn
from transformers import AutoConfig, AutoModel, PreTrainedConfig, PreTrainedModel

from dataset_scripts.word_forms import singular
from modeling_rivcot.limits import InputError
from modeling_rivcot.pictures import PictureSource, load_picture

from ..cobra.programs import FUNCTIONS, Program, ProgramStep

TRANSLATOR_VERSION = 1
PAD, END, AS_QUESTION, AS_PROGRAM = range(4)
SLOTS = 8  # a question's unknown words take these tokens, by which a program can copy them
FIRST_FUNCTION, FIRST_SLOT = 4, 4 + len(FUNCTIONS)
FIRST_WORD = FIRST_SLOT + SLOTS
LONGEST = 48  # tokens of a question or a program
_THUMBNAIL, _PATCHES = 16, 4
_MOST_WORDS, _DEEPEST = 5, 3  # of a parameter, and of the stack
_SPELLINGS = {"color": "colour", "gray": "grey"}
_IRREGULAR = {
    **{"people": "person", "men": "man", "women": "woman", "children": "child", "feet": "foot", "teeth": "tooth"},
    **{"mice": "mouse", "geese": "goose", "knives": "knife", "shelves": "shelf", "leaves": "leaf"},
    **{word: word for word in ("jeans", "pants", "shorts", "trousers", "scissors", "sunglasses", "goggles", "lens")},
}
_NAMES = list(FUNCTIONS)
_CHOICES = [
    word for signature in FUNCTIONS.values() if isinstance(signature.parameter, tuple) for word in signature.parameter
]


def _stem(word: str) -> str:
    """The singular by suffix rules. A translator whose `word_forms` is "suffixes" has learnt its words in this form."""
    word = _IRREGULAR.get(word, word)
    if word in _IRREGULAR.values():
        return word
    word = re.sub(r"(?<=\w\w)(?<!ook|own)ies$", "y", word)
    return re.sub(r"(?<=ss|sh|ch|to)es$|(?<=x)es$|(?<=bus)es$|(?<=\w[^su'])(?<!nni)s$", "", word)


def words_of(text: str, word_forms: str = "dictionary") -> list[str]:
    form_of = singular if word_forms == "dictionary" else _stem
    words = map(form_of, re.findall(r"\w[\w'/-]*|[?.]", text.lower()))
    return [_SPELLINGS.get(word, word) for word in words]


def picture_features(picture: Image.Image) -> Tensor:
    """A thumbnail's quarters: [patches, values]."""
    side = _THUMBNAIL // 2
    values = torch.from_numpy(
        np.asarray(picture.resize((_THUMBNAIL,) * 2, Image.Resampling.BOX), np.float32) / 255 - 0.5
    )
    return values.view(2, side, 2, side, 3).transpose(1, 2).reshape(_PATCHES, -1)


def padded(rows: Sequence[Sequence[int]]) -> Tensor:
    return torch.tensor([[*row, *[PAD] * (max(map(len, rows)) - len(row))] for row in rows], dtype=torch.long)


class TranslatorConfig(PreTrainedConfig):
    model_type = "rivcot_translator"

    def __init__(
        self,
        words: Iterable[str] = (),
        width: int = 96,
        layers: int = 2,
        format_version: int = TRANSLATOR_VERSION,
        word_forms: str = "suffixes",  # of a stored config that does not say
        **kwargs: object,
    ) -> None:
        self.words, self.width, self.layers = sorted({*words, *_CHOICES}), width, layers
        self.format_version, self.word_forms = format_version, word_forms
        super().__init__(**kwargs)


@dataclass
class _Grammar:
    """How far one program has been written, and so which tokens may follow."""

    depth: int = 0
    function: str = ""
    words: int = 0
    length: int = 0

    def allowed(self, ids: dict[str, int], usable: Sequence[int]) -> list[int]:
        _, gives, parameter = FUNCTIONS.get(self.function, (0, "things", "none"))
        if isinstance(parameter, tuple):
            return [END] if self.words else [ids[word] for word in parameter]
        words = list(usable) if parameter != "none" and self.words < _MOST_WORDS else []
        if parameter == "words" and not self.words:
            return words
        if gives != "things":
            return [END, *words]
        closing = self.length > LONGEST - 2 * _MOST_WORDS - _DEEPEST  # from here on, only what leads to the end
        for token, (takes, result, _) in enumerate(FUNCTIONS.values(), FIRST_FUNCTION):
            goes_on = takes <= self.depth and self.depth - takes < _DEEPEST and (takes == 2 or not closing)
            if goes_on if result == "things" else takes == self.depth:
                words.append(token)
        return words

    def take(self, token: int) -> None:
        self.length += 1
        self.words += 1
        if FIRST_FUNCTION <= token < FIRST_SLOT:
            self.function, self.words = _NAMES[token - FIRST_FUNCTION], 0
            self.depth += 1 - FUNCTIONS[self.function].takes


class _Layer(TypedDict):
    d_model: int
    nhead: int
    dim_feedforward: int
    dropout: float
    batch_first: bool
    norm_first: bool


class Translator(PreTrainedModel):
    """One encoder and one decoder serve both languages. The decoder's first token says which to write."""

    config_class = TranslatorConfig
    main_input_name = "source"

    def __init__(self, config: TranslatorConfig) -> None:
        super().__init__(config)
        if config.format_version != TRANSLATOR_VERSION:
            raise InputError(f"the translator has format version {config.format_version}: upgrade rivcot")
        self.ids = {word: token for token, word in enumerate(config.words, FIRST_WORD)}
        layer: _Layer = {
            "d_model": config.width,
            "nhead": 4,
            "dim_feedforward": 2 * config.width,
            "dropout": 0.0,
            "batch_first": True,
            "norm_first": True,
        }
        self.tokens = nn.Embedding(FIRST_WORD + len(self.ids), config.width)
        self.places = nn.Embedding(_PATCHES + LONGEST + 1, config.width)
        self.patches = nn.Linear(3 * _THUMBNAIL**2 // _PATCHES, config.width)
        self.neighbours = nn.Conv1d(config.width, config.width, 3, padding=1)  # phrases read alike wherever they stand
        self.encoder = nn.ModuleList(nn.TransformerEncoderLayer(**layer) for _ in range(config.layers))
        self.decoder = nn.ModuleList(nn.TransformerDecoderLayer(**layer) for _ in range(config.layers))
        self.encoded_norm, self.decoded_norm = nn.LayerNorm(config.width), nn.LayerNorm(config.width)
        self.query, self.gate = nn.Linear(config.width, config.width), nn.Linear(config.width, 1)
        self.post_init()

    def _init_weights(self, module: nn.Module) -> None:
        if isinstance(module, nn.Embedding):
            nn.init.normal_(module.weight, std=0.15)

    def encode(self, source: Tensor, pictures: Tensor | None) -> tuple[Tensor, Tensor]:
        """The memory, and its tokens; a picture's patches have the token `END`, or are padding if there is none."""
        hidden = self.tokens(source) * (source != PAD)[..., None]
        hidden = hidden + self.neighbours(hidden.transpose(1, 2)).transpose(1, 2)
        if pictures is not None:
            hidden = torch.cat([self.patches(pictures), hidden], 1)
            source = nn.functional.pad(source, (_PATCHES, 0), value=END)
        hidden = hidden + self.places.weight[_PATCHES * (pictures is None) :][: source.shape[1]]
        for layer in self.encoder:
            hidden = layer(hidden, src_key_padding_mask=source == PAD)
        return self.encoded_norm(hidden), source

    def decode(self, memory: Tensor, source: Tensor, written: Tensor) -> Tensor:
        """Log-probabilities of the token after each of `written`: of one from the vocabulary, or of a copy."""
        hidden = self.tokens(written) + self.places.weight[: written.shape[1]]
        future = nn.Transformer.generate_square_subsequent_mask(written.shape[1], written.device)
        for layer in self.decoder:
            hidden = layer(hidden, memory, future, memory_key_padding_mask=source == PAD, tgt_is_causal=True)
        hidden = self.decoded_norm(hidden)
        pointing = self.query(hidden) @ memory.transpose(1, 2) / self.config.width**0.5
        gate, places = self.gate(hidden).sigmoid(), source[:, None].expand_as(pointing)
        copied = (1 - gate) * pointing.masked_fill(places == PAD, -torch.inf).softmax(-1)
        return ((gate * (hidden @ self.tokens.weight.T).softmax(-1)).scatter_add(2, places, copied) + 1e-9).log()

    def forward(self, source: Tensor, pictures: Tensor | None, written: Tensor) -> Tensor:
        return self.decode(*self.encode(source, pictures), written)

    @torch.no_grad()
    def write(
        self, sources: Sequence[Sequence[int]], pictures: Tensor | None, language: int, longest: int = LONGEST
    ) -> list[list[int]]:
        """Greedy. A program is held to its grammar, so it is always valid."""
        memory, source = self.encode(padded(sources), pictures)
        rows, grammars, active = [[language] for _ in sources], [_Grammar() for _ in sources], list(range(len(sources)))
        words = [token for word, token in self.ids.items() if language == AS_QUESTION or word not in "?."]
        usable = [[*words, *(token for token in own if FIRST_SLOT <= token < FIRST_WORD)] for own in sources]
        while active:
            chances = self.decode(memory[active], source[active], padded([rows[i] for i in active]))[:, -1].numpy()
            for own, i in zip(chances, active, strict=True):
                if language == AS_PROGRAM:
                    allowed = grammars[i].allowed(self.ids, usable[i])
                else:
                    allowed = [END, *usable[i]] if len(rows[i]) < longest else [END]
                rows[i].append(allowed[own[allowed].argmax()])
                grammars[i].take(rows[i][-1])
            active = [i for i in active if rows[i][-1] != END]
        return [row[1:-1] for row in rows]

    def question_tokens(self, question: str) -> tuple[list[int], dict[str, int]]:
        """Its tokens, and the slots that its unknown words were given."""
        words = words_of(question, self.config.word_forms)[:LONGEST] or ["name"]
        unknown = dict.fromkeys(word for word in words if word not in self.ids)
        slots = {word: FIRST_SLOT + place % SLOTS for place, word in enumerate(unknown)}
        return [self.ids.get(word) or slots[word] for word in words], slots

    def program_tokens(self, program: Program) -> list[int]:
        tokens = []
        for function, parameter in program:
            tokens.append(FIRST_FUNCTION + _NAMES.index(function))
            tokens += [self.ids[word] for word in words_of(parameter, self.config.word_forms)]
        return tokens

    def _program(self, tokens: Sequence[int], slots: dict[str, int]) -> Program:
        # Of unknown words that share a slot, the first is meant.
        words = {token: word for word, token in (*reversed(slots.items()), *self.ids.items())}
        steps: list[list[str]] = []
        for token in tokens:
            if token < FIRST_SLOT:
                steps.append([_NAMES[token - FIRST_FUNCTION]])
            else:
                steps[-1].append(words[token])
        return tuple(ProgramStep(function, " ".join(parameter)) for function, *parameter in steps)

    def translate(self, pictures: Sequence[PictureSource], questions: Sequence[str]) -> list[Program]:
        """A valid program for each picture and question."""
        if not all(isinstance(own, list | tuple) for own in (pictures, questions)) or len(pictures) != len(questions):
            raise InputError("translate takes a list of pictures and a list of as many questions")
        if not questions:
            return []
        sources, slots = zip(*map(self.question_tokens, questions), strict=True)
        features = torch.stack([picture_features(load_picture(picture)) for picture in pictures])
        return list(map(self._program, self.write(sources, features, AS_PROGRAM), slots))


AutoConfig.register(TranslatorConfig.model_type, TranslatorConfig, exist_ok=True)
AutoModel.register(TranslatorConfig, Translator, exist_ok=True)
