"""The metric as a Hugging Face Space: both inputs are typed as JSON."""

import json
from pathlib import Path

import evaluate
import gradio

metric = evaluate.load(str(Path(__file__).with_name("aokvqa.py")))
row = {"choices": ["cab", "bus"], "correct_choice_idx": 0, "direct_answers": ["cab"], "difficult_direct_answer": False}
app = gradio.Interface(
    lambda predictions, references: metric.compute(
        predictions=json.loads(predictions), references=json.loads(references)
    ),
    [gradio.Textbox('[{"multiple_choice": "cab"}]'), gradio.Textbox(json.dumps([row]))],
    "json",
    title="aokvqa",
    api_name="compute",
    flagging_mode="never",
)

if __name__ == "__main__":
    app.launch()
