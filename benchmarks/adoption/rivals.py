"""What a user could do instead: plain transformers, or llama.cpp's server. They get the prompt that we give."""

import base64
from copy import deepcopy
from dataclasses import dataclass
from functools import cache

import torch
from transformers import AutoModelForImageTextToText, AutoProcessor, BatchFeature, PreTrainedModel, ProcessorMixin

from modeling_rivcot.pictures import load_picture
from modeling_rivcot.prompting import write_plainly
from rivcot.inference.likelihood import option_reply
from rivcot.locators.recognition import as_text, read_lines
from rivcot.locators.text import note

from .questions import Case, Reply

NEW_TOKENS = 32


@cache
def _stock(model: str, device: str) -> tuple[PreTrainedModel, ProcessorMixin]:
    loaded = AutoModelForImageTextToText.from_pretrained(model, dtype=torch.float32, use_kernels=False)
    return loaded.to(device), AutoProcessor.from_pretrained(model)


@dataclass(frozen=True)
class Transformers:
    model: str
    device: str
    side: int | None = None  # the longer side at which the picture is tiled; None: the processor's own
    with_text: bool = False  # all the text that is recognised in the picture stands before the question

    @torch.inference_mode()
    def __call__(self, case: Case) -> Reply:
        (model, processor), picture = _stock(self.model, self.device), load_picture(case.picture)
        read = note(as_text(read_lines(picture))) if self.with_text else ""
        prompt = read + write_plainly(case.question, bool(read))
        chat = [{"role": "user", "content": [{"type": "image"}, {"type": "text", "text": prompt}]}]
        tiling = {"size": {"longest_edge": self.side}} if self.side else {}
        text = processor.apply_chat_template(chat, add_generation_prompt=True)
        inputs = processor(text=[text], images=[[picture]], return_tensors="pt", **tiling).to(self.device)
        if case.question.options:
            return {"answer": self._likeliest(case, inputs)}
        written = model.generate(**inputs, max_new_tokens=NEW_TOKENS, do_sample=False)[0, inputs.input_ids.shape[1] :]
        return {"answer": processor.decode(written, skip_special_tokens=True).strip()}

    def _likeliest(self, case: Case, inputs: BatchFeature) -> str:
        """The picture is read once for all options."""
        model, processor = _stock(self.model, self.device)
        prompt, scores = model(**inputs, use_cache=True, logits_to_keep=1), {}
        for letter, option in case.question.lettered.items():
            ids = processor.tokenizer(" " + option_reply(option), add_special_tokens=False, return_tensors="pt")
            ids = ids.input_ids.to(self.device)
            later = model(input_ids=ids, cache=deepcopy(prompt.cache)).logits[0, :-1]
            scores[letter] = float(torch.cat([prompt.logits[0], later]).log_softmax(1).gather(1, ids.T).sum())
        return max(scores, key=scores.__getitem__)


@dataclass(frozen=True)
class LlamaServer:
    """It is only timed: it does not say how likely an option is."""

    url: str

    def __call__(self, case: Case) -> Reply:
        from openai import OpenAI

        picture = "data:image/jpeg;base64," + base64.b64encode(case.picture.read_bytes()).decode()
        reply = OpenAI(base_url=self.url, api_key="none").chat.completions.create(
            model="loaded",
            messages=[
                {
                    "role": "user",
                    "content": [
                        {"type": "image_url", "image_url": {"url": picture}},
                        {"type": "text", "text": write_plainly(case.question)},
                    ],
                }
            ],
            max_tokens=NEW_TOKENS,
            temperature=0,
            extra_body={"cache_prompt": False},
        )
        return {"answer": reply.choices[0].message.content or ""}
