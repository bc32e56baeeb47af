"""Writing a model folder, or a Space around it, that works without this package."""

import json
import shutil
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path

import torch

from modeling_rivcot.checkpoints import ADAPTER_CONFIG, find_file

from ..inference.loading import load_config, load_weights
from ..outputs.privacy import public
from ..outputs.writing import new_folder, write_lines
from ..resources import STARTER, model_source, public_name
from .cards import space_versions, write_card

_SPACE_NEEDS = ("torch", "transformers", "pillow", "pypdfium2")
_SPACE_PARTS = ("typed_options.typed_question", "documents.pdf_pages")


def export_model(model: str, out: Path, dtype: str | None = None, parts: Sequence[str] = ()) -> None:
    """An adapter is merged in float32, since 16 bits would round part of it away. Other weights keep their dtype."""
    source = model_source(model)
    with new_folder(out) as folder:
        config = load_config(source)
        adapter = find_file(source, ADAPTER_CONFIG)
        loaded = load_weights(source, config, dtype="float32" if adapter else "auto")
        if dtype:
            loaded.to(getattr(torch, dtype))
        loaded.save_pretrained(folder, save_original_format=True)  # the key names that servers know
        loaded.renderer.save_code(folder, *parts)
        if run := find_file(source, "run.json"):
            write_lines(folder / "run.json", [json.dumps(public(json.loads(run.read_bytes())), indent=2)])
        # The card that TRL or PEFT leaves in a local folder can hold local paths.
        for_others = run or not Path(source).is_dir() or Path(source) == STARTER
        if for_others and (card := find_file(source, "README.md")):
            shutil.copyfile(card, folder / "README.md")
        else:
            write_card(folder, "exported.md", {"library_name": "transformers"}, name=public_name(model))
        if adapter:
            with (folder / "README.md").open("a", encoding="utf-8") as file:
                file.write("\nIn this folder the adapter is merged into its base, so it loads without PEFT.\n")


def export_space(model: str, out: Path, examples: Sequence[tuple[bytes, str, str]]) -> None:
    """The app's own file beside the exported model, with what a Space needs to run it."""
    with new_folder(out) as folder:
        export_model(model, folder / "model", parts=_SPACE_PARTS)
        shutil.copyfile(Path(__file__).parent.parent / "integrations" / "app" / "page.py", folder / "app.py")
        write_lines(
            folder / "requirements.txt", [f"{name}>={version(name).partition('+')[0]}" for name in _SPACE_NEEDS]
        )
        listed = [(f"example-{index + 1}.jpg", *example[1:]) for index, example in enumerate(examples)]
        for (file, _, _), (picture, _, _) in zip(listed, examples, strict=True):
            (folder / file).write_bytes(picture)
        write_lines(folder / "app.json", [json.dumps({"name": public_name(model), "examples": listed})])
        name = out.resolve().name
        write_card(
            folder, "space.md", {"title": name, "sdk": "gradio", "app_file": "app.py", **space_versions()}, name=name
        )
