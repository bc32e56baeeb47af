"""The metric as a Hugging Face Space: both inputs are typed as JSON."""

import json
from pathlib import Path

import evaluate
import gradio

metric = evaluate.load(str(Path(__file__).with_name("counterfactual_gap.py")))
rows = [{"answers": ["A"], "pair": 1, "role": "original"}, {"answers": ["B"], "pair": 1, "role": "counterfactual"}]
app = gradio.Interface(
    lambda predictions, references: metric.compute(
        predictions=json.loads(predictions), references=json.loads(references)
    ),
    [gradio.Textbox('[["A"], ["A"]]'), gradio.Textbox(json.dumps(rows))],
    "json",
    title="counterfactual_gap",
    api_name="compute",
    flagging_mode="never",
)

if __name__ == "__main__":
    app.launch()
