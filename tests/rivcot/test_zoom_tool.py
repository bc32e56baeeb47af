"""The notation `tool`: against Qwen's own templates, in decoding, in training and through a server."""

import json
import shutil

import pytest
from transformers import AutoTokenizer

import rivcot
from dataset_scripts.solution import Passage, Solution
from dataset_scripts.turns import write_turns
from modeling_rivcot.conversation import write_prompt
from modeling_rivcot.jobs import Job
from modeling_rivcot.limits import InputError
from modeling_rivcot.notation_tool import ZOOM_TOOL, ToolNotation
from modeling_rivcot.question import Entity, Question

from ..commands import SHARED, read_rows
from ..scripted import Scripted, follow, trained_tokens, with_recipe
from ..servers import completion, stand_in, transformers_serve
from ..stripes import PICTURE, RECORDS, ROWS, noise

CALL = ToolNotation().write((0.1, 0.1, 0.3, 0.4), "sign")
ANSWER = "Answer(s): B."


@pytest.fixture(scope="module")
def model(stock):
    return with_recipe(rivcot.load_model(stock("qwen3_vl")), notation="tool", crop_size=32)


@pytest.mark.parametrize(("family", "name"), [("qwen3_vl", "Qwen3-VL-4B-Instruct"), ("qwen3_5", "Qwen3.5-0.8B")])
def test_two_calls_have_the_tokens_of_the_models_own_template(family, name, stock, tmp_path):
    folder, real = shutil.copytree(stock(family), tmp_path / "model"), SHARED.with_name("hub_files") / name
    for file in real.glob("chat_template.*"):  # without the Hub's files, TRL's copy of the template stands
        text = file.read_text()
        (folder / "chat_template.jinja").write_text(
            json.loads(text)["chat_template"] if file.suffix == ".json" else text
        )
    renderer = with_recipe(rivcot.load_model(folder), notation="tool", crop_size=32, keep_aspect=False).renderer
    entities = (Entity("sign", (0.1, 0.2, 0.3, 0.4)), Entity("größe", (0.5, 0.5, 0.75, 1.0)))
    steps = (Passage("A sign.", 0), Passage(" Its size.", 1), Passage(" It says 50."))
    question, notation = Question(("How fast?",)), renderer.notation(PICTURE)
    turns = write_turns(
        question, Solution(("50",), "A sign. Its size. It says 50.", entities, steps), renderer.recipe, notation
    )
    ids, labels = trained_tokens(renderer, question, turns)

    def called(text, box, label):
        function = {"name": "image_zoom_in_tool", "arguments": {"bbox_2d": box, "label": label, "img_idx": 0}}
        return [
            {"role": "assistant", "content": text, "tool_calls": [{"type": "function", "function": function}]},
            {"role": "tool", "content": [{"type": "image"}]},
        ]

    prompt = write_prompt(question, renderer.recipe, (), notation)
    chat = [{"role": "user", "content": [{"type": "image"}, {"type": "text", "text": prompt}]}]
    chat += called("Reasoning: A sign.", [100, 200, 300, 400], "sign") + called(
        "Its size.", [500, 500, 750, 1000], "größe"
    )
    chat.append({"role": "assistant", "content": "It says 50.\nAnswer(s): 50."})
    tokenizer = AutoTokenizer.from_pretrained(folder)
    text = tokenizer.apply_chat_template(chat, [ZOOM_TOOL], tokenize=False)
    text = text.replace("<|image_pad|>", "<|image_pad|>" * renderer.largest_crop.tokens).removesuffix("\n")
    assert list(ids) == tokenizer.encode(text, add_special_tokens=False)
    learnt = tokenizer.decode([label for label in labels if label >= 0])
    assert learnt.count("</tool_call><|im_end|>") == 2 and "tool_response" not in learnt


def test_a_family_without_the_tool_is_refused(stock):
    with pytest.raises(InputError, match="needs Qwen3-VL"):
        with_recipe(rivcot.load_model(stock("idefics3")), notation="tool")


BAD_CALLS = {
    "no JSON": ("<tool_call>\nzoom!\n</tool_call>", "max_crops"),
    "another tool": (CALL.replace("image_zoom_in_tool", "search"), "max_crops"),
    "three numbers": (CALL.replace("100, 100, ", "100, "), "max_crops"),
    "another picture": (CALL.replace('"img_idx": 0', '"img_idx": 3'), "max_crops"),
    "repeated": (CALL, "max_crops"),
    "never closed": ('<tool_call>\n{"name": ', "early_end"),
}


@pytest.mark.parametrize("name", BAD_CALLS)
@pytest.mark.parametrize("constrained", [True, False])
@pytest.mark.slow
def test_a_bad_call_ends_in_an_answer(model, name, constrained):
    call, reason = BAD_CALLS[name]
    trace = follow(model, f"Reasoning: Hm.\n{call}", call, constrained=constrained, max_new_tokens=2000)
    assert trace.answer and trace.stop_reason == reason and len(trace.crops) <= 2
    assert len(trace.boxes) == 2 * (name == "repeated")


def test_endless_calls_end_at_the_limit_and_a_call_names_its_picture(model):
    calls = [CALL.replace("100,", f"1{n}0,", 1).replace('"img_idx": 0', f'"img_idx": {n % 2}') for n in range(5)]
    job = Job(noise(200, 100), RECORDS[0].question, more_pictures=(noise(50, 80),))
    [trace] = Scripted(model, [[f"Reasoning: Hm.\n{calls[0]}", *calls[1:]]], max_crops=3, max_new_tokens=900).traces(
        [job]
    )
    assert trace.answer and trace.stop_reason == "max_crops" and [crop.page for crop in trace.crops] == [1, 2, 1]


@pytest.fixture(scope="module")
def trained(stock, stripes, tmp_path_factory):
    settings = {"model_name_or_path": stock("qwen3_vl"), "dataset_name": stripes, "prompt": "{question}"}
    settings.update(use_peft=False, activation_checkpointing=False, crop_size=32, use_cpu=True, save_strategy="no")
    settings.update(max_steps=220, learning_rate=4e-3, per_device_train_batch_size=4, gradient_accumulation_steps=1)
    return rivcot.train("qwen3_vl", **settings, output_dir=tmp_path_factory.mktemp("tool") / "run").output_dir


@pytest.mark.slow
def test_sft_teaches_the_call_and_the_reading_of_its_crop(trained):
    model = rivcot.load_model(trained)
    traces, answers = model.reason(ROWS[:4]), [list(record.solution.answers) for record in RECORDS[:4]]
    assert [trace.answer for trace in traces] == answers and all("<tool_call>" in trace.text for trace in traces)
    assert [trace.boxes[0] for trace in traces] == [
        pytest.approx(record.solution.entities[0].box, abs=2e-3) for record in RECORDS[:4]
    ]
    assert [trace.answer for trace in model.reason(ROWS[:4], crops="blank")] != answers


@pytest.mark.slow
def test_grpo_rewards_the_calls_boxes(trained, stripes, tmp_path):
    settings = {"num_generations": 2, "per_device_train_batch_size": 4, "gradient_accumulation_steps": 1}
    settings.update(max_steps=1, logging_steps=1, use_cpu=True, temperature=0.3, max_completion_length=400)
    run = rivcot.train("grpo", model_name_or_path=trained, dataset_name=stripes, output_dir=tmp_path, **settings)
    [logged, *_] = json.loads((run.output_dir / "checkpoint-1/trainer_state.json").read_text())["log_history"]
    assert next(value for name, value in logged.items() if "box" in name and name.endswith("mean")) > 0.5


@pytest.mark.slow
def test_its_export_gives_the_same_traces_on_a_stock_server(trained, stripes, tmp_path):
    rivcot.export("model", model=trained, out=(exported := tmp_path / "model"))
    settings = {"split": "validation", "model": exported, "constrained": False}
    rivcot.predict(stripes, **settings, out=tmp_path / "local.jsonl")
    with transformers_serve(exported) as url:
        rivcot.predict(stripes, **settings, out=tmp_path / "served.jsonl", base_url=url)
    served, local = (
        [(row["answer"], row["boxes"], row["text"]) for row in read_rows(tmp_path / f"{name}.jsonl")]
        for name in ("served", "local")
    )
    assert served == local and all(boxes for _, boxes, _ in local)


def calling(arguments, name="image_zoom_in_tool"):
    function = {"name": name, "arguments": arguments if isinstance(arguments, str) else json.dumps(arguments)}
    return completion(None, "tool_calls", tool_calls=[{"id": "c1", "type": "function", "function": function}])


def ask_server(reply, **settings):
    requests = []

    def noted(request):
        if request["max_tokens"] == 1:  # what a whole picture costs
            return completion("")
        requests.append(request)
        return reply(request, len(requests))

    with stand_in(noted, models=["only"]) as url:
        return rivcot.ask(noise(2000, 1000), "How fast?", base_url=url, notation="tool", **settings), requests


def test_a_servers_model_is_offered_the_tool_and_gets_its_crop():
    zoom = calling({"bbox_2d": [500, 0, 1000, 500], "label": "sign"})
    trace, (first, second) = ask_server(lambda _, count: zoom if count == 1 else completion("It is 50."))
    assert (first["model"], first["tools"], first["messages"][0]["content"][-1]["text"]) == (
        "only",
        [ZOOM_TOOL],
        "How fast?",
    )
    assert [(own["role"], own.get("tool_call_id")) for own in second["messages"][1:]] == [
        ("assistant", None),
        ("tool", "c1"),
        ("user", None),
    ]
    assert second["messages"][-1]["content"][0]["type"] == "image_url"
    assert (trace.crops[0].region, trace.stop_reason) == ((0.5, 0, 1, 0.5), "end") and "50" in trace.answer
    assert (trace.usage["requests"], trace.usage["prompt_tokens"], trace.usage["whole_prompt_tokens"]) == (2, 200, 102)


@pytest.mark.parametrize(
    "call",
    [
        lambda _: calling('{"bbox_2d": [1, 2'),
        lambda _: calling({}, "search"),
        lambda _: calling({"bbox_2d": [0, 0, 500, 500]}),
        lambda count: calling({"bbox_2d": [count, 0, 500, 500]}),
        lambda _: completion(CALL),
        lambda _: completion("<tool_call>{"),
    ],
    ids=["broken", "unknown", "repeated", "endless", "as text", "never closed"],
)
def test_a_servers_bad_calls_end_in_an_answer(call):
    trace, requests = ask_server(
        lambda request, count: call(count) if "tools" in request else completion("Answer(s): 50")
    )
    assert trace.answer == "50" and len(requests) <= 10 and "tool_call" not in str(requests[-1])
