"""The real decoder on a real model, with the model's choices steered."""

from dataclasses import replace

from modeling_rivcot.boxes import WHOLE
from modeling_rivcot.configuration_rivcot import Decoding
from modeling_rivcot.conversation import prompt_regions, write_prompt
from modeling_rivcot.jobs import Job
from modeling_rivcot.question import Question
from rivcot.inference.decoder import Decoder
from rivcot.training.samples import Sample

from .stripes import PICTURE, noise

QUESTION = Question(("Which?",), ("w", "x", "y", "z"))


class Scripted(Decoder):
    """Favours the next token of a script: one text a turn, the last of them repeated. Keeps the logits it saw."""

    def __init__(self, model, scripts, **decoding):
        super().__init__(model, Decoding(**decoding))
        self.scripts, self.seen = scripts, []

    def pick(self, rows, logits):
        for row, scores in zip(rows, logits, strict=True):
            self.seen.append((row.task.index, len(row.state.ids), scores.clone()))
            script, turn = self.scripts[row.task.index], row.state.retrieval.turn
            text = (self.renderer.family.reply_lead if turn == 0 else "") + script[min(turn, len(script) - 1)]
            if text.startswith(row.state.text):
                scores[[*self.renderer.encode_reply(text[len(row.state.text) :]), self.renderer.end_id][0]] += 1000
        return super().pick(rows, logits)

    def traces(self, jobs):
        return [trace for _, trace in sorted(self.run(jobs), key=lambda pair: pair[0])]


def follow(model, *turns, question=QUESTION, gold=(), listener=None, **decoding):
    return Scripted(model, [turns], **decoding).traces([Job(noise(200, 100), question, gold, listener)])[0]


def with_recipe(model, **changes):
    old = model.renderer
    model.renderer = type(old)(old.tokenizer, old.family, replace(old.recipe, **changes), old.stock_files)
    return model


def trained_tokens(renderer, question, turns, entities=()):
    """The ids and labels of these turns about a striped picture."""
    recipe, notation = renderer.recipe, renderer.notation(PICTURE)
    prompt, beside = write_prompt(question, recipe, entities, notation), prompt_regions(recipe, entities, notation)
    return Sample(prompt, turns, WHOLE, PICTURE, renderer.scene_shape(PICTURE), beside).tokens(renderer)
