"""`rivcot serve --base-url`, between the `openai` client and a stand-in server."""

import base64
from contextlib import contextmanager

import openai
import pytest

import rivcot
from modeling_rivcot.pictures import load_picture
from tests.commands import rivcot as run
from tests.documents import LETTER, SHOP, pdf, printed
from tests.servers import chat, closed_port, completion, stand_in
from tests.stripes import encoded, noise

RECEIPT = chat("What is the total?", encoded(printed(SHOP)))


@contextmanager
def proxy(reply, keys=None, **settings):
    """Gives a client's `create`, whose `sent` are the requests that reached the server, and whose `client` it is."""
    sent = []

    def noted(request):
        if request.get("max_tokens") == 1:  # what a whole picture costs
            return completion("")
        sent.append(request)
        return reply(request)

    with stand_in(noted, keys, ["big", "small"]) as url:
        server = rivcot.serve(base_url=url, port=0, retries=0, **settings)
        client = openai.OpenAI(base_url=server.url, api_key="the client's", max_retries=0)

        def create(messages, **more):
            return client.chat.completions.create(model="big", messages=messages, **more)

        create.sent, create.client = sent, client
        try:
            yield create
        finally:
            server.close()


def sizes(message):
    urls = [part["image_url"]["url"] for part in message["content"] if part["type"] == "image_url"]
    return [load_picture(url).size for url in urls]


def test_a_reply_that_is_printed_stands_after_one_crop(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-for-openai")
    with proxy(lambda _: completion("26.60"), keys := set()) as create:
        reply = create([{"role": "system", "content": "Be brief."}, *RECEIPT], top_p=0.5, stop=["!"])
        assert "".join(own.choices[0].delta.content or "" for own in create(RECEIPT, stream=True)) == "26.60"
        assert [model.id for model in create.client.models.list()] == ["big", "small"]
    request, _ = create.sent
    assert (reply.choices[0].message.content, reply.model, reply.usage.prompt_tokens) == ("26.60", "big", 100)
    assert (request["model"], request["top_p"], request["stop"], keys) == ("big", 0.5, ["!"], {"no-key"})
    system, asked = request["messages"]
    assert system == {"role": "system", "content": "Be brief."} and "Total 26.60" in asked["content"][-1]["text"]
    assert len(sizes(asked)) == 1 and sizes(asked) != [(700, 1000)] and not {"max_tokens", "logprobs"} & request.keys()
    assert reply.rivcot["crops"][0]["locator"] == "text" and reply.rivcot["usage"]["whole_prompt_tokens"] > 100


@pytest.mark.parametrize("first", ["I cannot see it.", "The items are " + ", ".join(SHOP[1:9])])
def test_any_other_reply_gets_the_whole_picture_too(first):
    with proxy(lambda request: completion("Second." if len(sizes(request["messages"][0])) > 1 else first)) as create:
        reply = create(RECEIPT)
    assert reply.choices[0].message.content == "Second." and sizes(create.sent[1]["messages"][0])[0] == (700, 1000)
    assert reply.usage.prompt_tokens == 200


def test_a_photo_gets_its_crop_from_the_small_local_model(untrained, monkeypatch):
    monkeypatch.setattr("rivcot.locators.heads._PICTURES", 2)
    monkeypatch.setattr("rivcot.locators.auto.FOCUSED", (0,))
    with proxy(lambda _: completion("A bird."), locator_model=untrained()) as create:
        reply = create(chat("What is that?", encoded(noise(90, 60))))
    assert reply.rivcot["crops"][0]["locator"] == "attention" and len(sizes(create.sent[0]["messages"][0])) == 2


def test_a_pdf_and_a_question_that_follows_it_up():
    data = "data:application/pdf;base64," + base64.b64encode(pdf(LETTER, SHOP)).decode()
    file = {"role": "user", "content": [{"type": "file", "file": {"file_data": data}}]}
    earlier = [*chat("And this?", encoded(noise(40, 30))), {"role": "assistant", "content": "Noise."}]
    later = [file, {"role": "assistant", "content": "A file."}, {"role": "user", "content": "What is the total?"}]
    with proxy(lambda _: completion("26.60")) as create:
        assert create([*earlier, *later]).rivcot["page"] == 2
    messages = create.sent[0]["messages"]
    assert [sizes(own) for own in messages[0:3:2]] == [[(40, 30)], []] and len(sizes(messages[-1])) == 1


def test_a_clients_own_tools_and_its_chats_without_pictures_pass_through():
    tools = [{"type": "function", "function": {"name": "pay", "parameters": {"type": "object"}}}]
    calls = [{"id": "c", "type": "function", "function": {"name": "pay", "arguments": '{"sum": 26.6}'}}]

    def reply(request):
        return completion("Paid.") if "tools" not in request else completion(None, "tool_calls", tool_calls=calls)

    result = [
        {"role": "assistant", "content": None, "tool_calls": calls},
        {"role": "tool", "tool_call_id": "c", "content": "ok"},
    ]
    with proxy(reply) as create:
        choice = create(RECEIPT, tools=tools).choices[0]
        chunks = list(create(RECEIPT, tools=tools, stream=True))
        assert create([*RECEIPT, *result]).choices[0].message.content == "Paid."
        create(words := [{"role": "user", "content": "Hello. " * 5000}], max_tokens=7)
    assert (choice.finish_reason, choice.message.tool_calls[0].function.name) == ("tool_calls", "pay")
    assert chunks[-2].choices[0].delta.tool_calls[0].id == "c" and len(sizes(create.sent[0]["messages"][0])) == 2
    assert create.sent[2]["messages"][1:] == result
    assert create.sent[3] == {"model": "big", "messages": words, "max_tokens": 7}


def test_a_call_of_our_tool_does_not_reach_the_client():
    call = {"id": "c", "function": {"name": "image_zoom_in_tool", "arguments": '{"bbox_2d": [0, 0, 500, 500]}'}}

    def reply(request):
        return completion("It is 50.") if len(request["messages"]) > 1 else completion("", tool_calls=[call])

    with proxy(reply, notation="tool") as create:
        done = create(RECEIPT)
    assert (done.choices[0].message.content, done.rivcot["boxes"]) == ("It is 50.", [[0, 0, 0.5, 0.5]])


@pytest.mark.parametrize(("theirs", "ours"), [(400, 400), (401, 502), (404, 404), (429, 429), (500, 502)])
def test_a_servers_refusal_reaches_the_client(theirs, ours):
    with proxy(lambda _: (theirs, {"error": "its own words"})) as create, pytest.raises(openai.APIStatusError) as error:
        create([{"role": "user", "content": "Hello."}])
    assert error.value.status_code == ours and "its own words" in error.value.message


def test_ask_prints_the_tokens_and_names_what_is_missing(tmp_path, capsys):
    printed(SHOP).save(picture := tmp_path / "a.png")
    command = ["ask", picture, "What is the total?", "--retries", 0, "--base-url"]
    with stand_in(lambda _: completion("26.60"), models=["a", "b"]) as url:
        assert run(*command, url) == 1 and "the server has a, b" in capsys.readouterr().err
        assert run(*command, url, "--served-model", "b") == 0
    said = capsys.readouterr()
    assert said.out == "26.60\n" and "read 100 tokens" in said.err and "With whole pictures" in said.err
    with closed_port() as url:
        assert run(*command, url) == 1 and "could not be reached" in capsys.readouterr().err
