"""A metric as a Hugging Face Space, in which each input is typed as JSON. `export metrics` copies this beside each.

The owner of the judge's Space sets OPENAI_API_KEY or OPENAI_BASE_URL, and perhaps JUDGE_MODEL.
"""

import json
import os
from pathlib import Path

import evaluate
import gradio

about = json.loads(Path(__file__).with_name("app.json").read_bytes())
metric = evaluate.load(str(Path(__file__).with_name(f"{about['name']}.py")))
judge = {"model": os.environ["JUDGE_MODEL"]} if "questions" in about["example"] and "JUDGE_MODEL" in os.environ else {}
app = gradio.Interface(
    lambda *typed: metric.compute(**dict(zip(about["example"], map(json.loads, typed), strict=True)), **judge),
    [gradio.Textbox(json.dumps(value), label=name) for name, value in about["example"].items()],
    "json",
    title=about["name"],
    api_name="compute",
    flagging_mode="never",
)

if __name__ == "__main__":
    app.launch()
