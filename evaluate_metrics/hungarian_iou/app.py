"""The metric as a Hugging Face Space: both inputs are typed as JSON."""

import json
from pathlib import Path

import evaluate
import gradio

metric = evaluate.load(str(Path(__file__).with_name("hungarian_iou.py")))
app = gradio.Interface(
    lambda predictions, references: metric.compute(
        predictions=json.loads(predictions), references=json.loads(references)
    ),
    [gradio.Textbox("[[[0.1, 0.1, 0.3, 0.3]]]"), gradio.Textbox("[[[0.1, 0.1, 0.3, 0.35]]]")],
    "json",
    title="hungarian_iou",
    api_name="compute",
    flagging_mode="never",
)

if __name__ == "__main__":
    app.launch()
