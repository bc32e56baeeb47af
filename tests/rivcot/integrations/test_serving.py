"""`rivcot serve` on loopback, through the `openai` client and plain HTTP."""

import json
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import urlsplit

import httpx
import openai
import pytest
import torch
from PIL import Image

import rivcot
from modeling_rivcot.backends import PackedBackend
from modeling_rivcot.conversation import write_question
from rivcot.inference.decoder import Decoder
from rivcot.integrations.server.requests import ChatRequest
from tests.commands import ROOT
from tests.servers import chat, closed_port, data_url
from tests.stripes import RECORDS, ROWS, encoded, noise

CHATS = [chat(write_question(record.question), record.image) for record in RECORDS]
PICTURE = RECORDS[0].image
LONG = 4  # the question with three crops


@contextmanager
def serving(model, key="any", **settings):
    server = rivcot.serve(model=model, name="m", port=0, **settings)
    try:
        with openai.OpenAI(base_url=server.url, api_key=key, max_retries=0, timeout=60) as client:
            yield client
    finally:
        server.close()


@pytest.fixture(scope="module")
def client(overfit):
    with serving(overfit, batch_size=4, max_queue=4, max_body_mb=1, max_megapixels=1, max_prompt_tokens=200) as own:
        yield own


@pytest.fixture(scope="module")
def traces(overfit):
    return rivcot.load_model(overfit).reason(ROWS)


def ask(client, messages=CHATS[LONG], **more):
    return client.chat.completions.create(model="m", messages=messages, **more)


def streamed(client, messages=CHATS[LONG], **more):
    chunks = list(ask(client, messages, stream=True, **more))
    return "".join(chunk.choices[0].delta.content or "" for chunk in chunks if chunk.choices), chunks


def until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def requests_in(client):
    return httpx.get(str(client.base_url).replace("v1/", "health"), trust_env=False).json()["requests"]


@pytest.fixture
def gate(monkeypatch):
    """Holds the decoder before each pass until it is released, and notes the questions of each pass."""
    gate, advance = threading.Semaphore(0), Decoder.advance
    gate.passes = []

    def held(self):
        assert gate.acquire(timeout=60)
        done = advance(self)
        gate.passes.append(len(self._rows) + len(done))
        return done

    monkeypatch.setattr(Decoder, "advance", held)
    yield gate
    gate.release(10_000)


def test_clients_at_once_get_the_traces_of_reason_streamed_or_not(client, traces):
    with ThreadPoolExecutor(8) as pool:
        whole = list(pool.map(lambda messages: ask(client, messages), CHATS))
        pieces = list(pool.map(lambda own: streamed(client, own, stream_options={"include_usage": True}), CHATS))
    for trace, reply, (text, (*_, last, usage)) in zip(traces, whole, pieces, strict=True):
        assert reply.choices[0].message.content == text == trace.text
        assert reply.choices[0].finish_reason == last.choices[0].finish_reason == "stop"
        for extra in (reply.rivcot, last.rivcot):
            assert all(extra[key] == trace.to_dict()[key] for key in ("answer", "boxes", "crops"))
        assert usage.usage == reply.usage and reply.usage.completion_tokens > 5 < reply.usage.prompt_tokens
    assert len(whole[LONG].rivcot["crops"]) == 3 and len(pieces[LONG][1]) > 10
    assert [model.id for model in client.models.list()] == [client.models.retrieve("m").id] == ["m"]


def test_a_late_request_joins_the_running_batch(client, traces, gate):
    with ThreadPoolExecutor(2) as pool:
        first = pool.submit(ask, client)
        gate.release(3)
        until(lambda: len(gate.passes) == 3)
        second = pool.submit(ask, client, CHATS[0])
        until(lambda: requests_in(client) == 2)
        until(lambda: (gate.release(), time.sleep(0.2), 2 in gate.passes)[-1])
        gate.release(10_000)
        assert [own.result().rivcot["text"] for own in (first, second)] == [traces[LONG].text, traces[0].text]


@pytest.mark.parametrize("stream", [False, True])
def test_a_client_that_hangs_up_frees_its_slot(client, gate, stream):
    address, body = (
        urlsplit(str(client.base_url)),
        json.dumps({"model": "m", "messages": CHATS[LONG], "stream": stream}),
    )
    with socket.create_connection((address.hostname, address.port)) as connection:
        head = f"POST /v1/chat/completions HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(body)}\r\n\r\n"
        connection.sendall((head + body).encode())
        gate.release(3)
        until(lambda: len(gate.passes) == 3)
    until(lambda: requests_in(client) == 0)
    gate.release(10_000)
    until(lambda: gate.passes[-1] == 0)
    assert len(gate.passes) < 10


def test_a_full_queue_refuses_at_once_and_loses_nobody(client, traces, gate):
    with ThreadPoolExecutor(8) as pool:
        replies = [pool.submit(ask, client, messages) for messages in CHATS]
        until(lambda: requests_in(client) == 8)
        with pytest.raises(openai.RateLimitError, match="queue is full"):
            ask(client)
        gate.release(10_000)
        assert [reply.result().rivcot["text"] for reply in replies] == [trace.text for trace in traces]
    assert max(gate.passes) == 4


@pytest.mark.parametrize("error", [RuntimeError("broken"), torch.OutOfMemoryError()])
def test_a_pass_that_fails_costs_only_the_question_at_fault(overfit, traces, gate, monkeypatch, error):
    run = PackedBackend.run

    def failing(self, feeds):
        if any(feed.span.end > 150 and not feed.span.start for feed in feeds):
            raise error
        return run(self, feeds)

    monkeypatch.setattr(PackedBackend, "run", failing)
    with serving(overfit, batch_size=2) as client, ThreadPoolExecutor(2) as pool:
        good = pool.submit(streamed, client)
        gate.release(8)
        until(lambda: len(gate.passes) == 8)
        bad = pool.submit(ask, client, chat("7" * 150, RECORDS[0].image))
        until(lambda: requests_in(client) == 2)
        time.sleep(0.3)
        gate.release(10_000)
        assert good.result()[0] == traces[LONG].text == ask(client).rivcot["text"]
        assert isinstance(bad.exception(), openai.InternalServerError)


@pytest.mark.slow
def test_a_server_that_stops_answers_what_is_in_hand_with_a_503(overfit, gate, monkeypatch):
    monkeypatch.setattr("rivcot.integrations.server.command._GRACE_SECONDS", 2)
    with ThreadPoolExecutor(1) as pool:
        server = rivcot.serve(model=overfit, name="m", port=0)
        reply = pool.submit(ask, openai.OpenAI(base_url=server.url, api_key="any", max_retries=0))
        gate.release(2)
        until(lambda: len(gate.passes) == 2)
        threading.Timer(2.5, gate.release, [10_000]).start()
        server.close()
        assert reply.exception().status_code == 503


def test_limits_stops_and_sampling_are_each_requests_own(client, traces):
    text = traces[LONG].text
    for settings in ({"max_tokens": 9}, {"max_completion_tokens": 9}):
        reply = ask(client, **settings)
        assert (reply.usage.completion_tokens, reply.choices[0].finish_reason) == (9, "length")
        assert text.startswith(short := reply.choices[0].message.content) and streamed(client, **settings)[0] == short
    stop, reply = ["never", "], and the"], ask(client, stop="], and the")
    assert reply.choices[0].message.content == streamed(client, stop=stop)[0] == text.partition(stop[1])[0]
    assert len(reply.rivcot["boxes"]) == 1 and streamed(client, stop=". and no more")[0] == text
    assert len(ask(client, extra_body={"max_crops": 2}).rivcot["crops"]) == 2

    def sampled(**settings):
        return ask(client, chat("What?", encoded(noise(9, 9))), max_tokens=30, **settings).rivcot["text"]

    assert sampled(temperature=2, seed=1) == sampled(temperature=2, seed=1) != sampled(temperature=2, seed=2)
    assert sampled(temperature=2, top_p=0) == sampled(temperature=1e-45) == sampled()


def test_earlier_turns_are_text_and_the_latest_pictures_are_shown(client):
    messages = [{"role": "developer", "content": "Be brief."}, *chat("Old?", "old"), *chat("Which?", "one", "two")]
    messages += [{"role": "assistant", "content": "Up."}, {"role": "user", "content": "Sure?"}]
    messages.insert(2, {"role": "assistant", "content": "No."})
    request = ChatRequest.read(json.dumps({"model": "m", "messages": messages}).encode())
    earlier = "Be brief.\nUser: Old?\nAssistant: No.\nUser: Which?\nAssistant: Up."
    assert (*request.question(), request.earlier()) == (["one", "two"], "Sure?", earlier)
    one, two = (ask(client, chat("Sure?", *[PICTURE] * count), max_tokens=1).usage.prompt_tokens for count in (1, 2))
    assert two > one


def test_worked_examples_come_ahead_of_the_picture_that_boxes_refer_to(client, monkeypatch):
    jobs, load = [], Decoder.load
    monkeypatch.setattr(Decoder, "load", lambda self, job: (jobs.append(task := load(self, job)), task)[1])
    examples = [*chat("Old? Answer(s): A", encoded(noise(20, 30)))[0]["content"]] * 2
    own = chat("New? Write Answer(s): and a word.", encoded(noise(40, 50)), PICTURE)[0]["content"]
    for content in ([*examples, *own], own):
        ask(client, [{"role": "user", "content": content}], max_tokens=1)
    shown, plain = (task.job for task in jobs)
    assert [type(part) for part in shown.examples.parts] == [bytes, str] * 2 and plain.examples is None
    assert jobs[0].pictures[0].size == (40, 50) and len(shown.more_pictures) == 1 and shown.question == plain.question


def test_a_question_without_a_picture_is_answered_from_its_text(client, overfit):
    blind = rivcot.load_model(overfit).reason(ROWS[:1], blind=True)[0]
    reply = ask(client, [{"role": "user", "content": write_question(RECORDS[0].question)}])
    assert reply.choices[0].message.content == blind.text
    assert reply.usage.prompt_tokens < ask(client, CHATS[0]).usage.prompt_tokens


BAD = [
    ({"model": "other"}, 404, "this server has 'm'"),
    ({"messages": []}, 400, "messages: List should have at least 1"),
    ({"messages": chat("Why?", *[PICTURE] * 33)}, 400, "may hold 32 pictures"),
    ({"messages": [{"role": "robot", "content": "5"}]}, 400, "messages.0.role"),
    ({"messages": chat(" ")}, 400, "hold a question"),
    ({"messages": [1] * 200_000}, 400, "100,000 values"),
    ({"messages": chat("Why?", encoded(Image.new("1", (1, 900_000))))}, 400, "pixels a side"),
    ({"messages": chat("?" * 30_000, PICTURE)}, 400, "limit of 20000 characters"),
    ({"messages": chat("7" * 300, PICTURE)}, 400, "the limit is 200"),
    ({"messages": chat("Why?", b"no picture")}, 400, "corrupt"),
    ({"messages": chat("Why?", PICTURE[:200])}, 400, "cannot be read"),
    ({"messages": chat("Why?", "data:;base64,a")}, 400, "does not hold base64"),
    ({"messages": chat("Why?", encoded(noise(9, 9), "EPS"))}, 400, "not EPS"),
    ({"messages": chat("Why?", *[PICTURE] * 4)}, 400, "limit of 1 megapixels"),
    ({"messages": chat("Why?", encoded(noise(700, 700)))}, 413, "limit of 1 MiB"),
    ({"temperature": -1}, 400, "temperature"),
    ({"max_tokens": 0}, 400, "max_tokens"),
    ({"n": 2}, 400, "does not support n"),
    ({"tools": [{"type": "function"}], "tool_choice": "required"}, 400, "calls no tool"),
]


@pytest.mark.parametrize(("change", "status", "message"), BAD, ids=[message for _, _, message in BAD])
@pytest.mark.slow
def test_a_bad_request_gets_openais_error(client, change, status, message):
    for stream in (False, True):
        with pytest.raises(openai.APIStatusError) as refused:
            client.chat.completions.create(**{"model": "m", "messages": CHATS[0], "stream": stream, **change})
        assert refused.value.status_code == status and message in refused.value.body["message"]
        assert refused.value.type == "invalid_request_error"


def test_what_is_no_request_gets_it_too(client):
    with httpx.Client(base_url=str(client.base_url), trust_env=False) as plain:
        replies = [plain.post("chat/completions", content=body) for body in (b"{", b"[]", b"\xff", b"[" * 10**5)]
        replies += [plain.post("chat/completions", content=iter([b" " * 2**19] * 3))]  # with no stated length
        replies += [plain.get("chat/completions"), plain.post("embeddings")]
    assert [reply.status_code for reply in replies] == [400, 400, 400, 400, 413, 405, 404]
    assert all(reply.json()["error"]["message"] for reply in replies) and requests_in(client) == 0


def test_urls_and_paths_are_read_only_when_switched_on(client, overfit, traces, tmp_path):
    (folder := tmp_path / "pictures").mkdir()
    (folder / "in.png").write_bytes(PICTURE)
    (outside := tmp_path / "out.png").write_bytes(PICTURE)
    (folder / "link.png").symlink_to(outside)
    fetched, question = [], write_question(RECORDS[0].question)

    class Host(BaseHTTPRequestHandler):
        def do_GET(self):
            fetched.append(self.path)
            self.wfile.write(b"HTTP/1.0 200 OK\r\n\r\n" + PICTURE)

    with HTTPServer(("127.0.0.1", 0), Host) as host:
        threading.Thread(target=host.serve_forever, daemon=True).start()
        allowed = [f"http://127.0.0.1:{host.server_port}/a.png", "in.png", (folder / "in.png").as_uri()]
        for address in [*allowed, str(outside), f" {allowed[0]}"]:
            with pytest.raises(openai.BadRequestError, match="send the picture as a data URL"):
                ask(client, chat(question, address))
        assert not fetched
        with serving(overfit, allow_urls=True, picture_folder=folder) as open_client:
            for address in [*allowed, data_url(PICTURE)]:
                assert ask(open_client, chat(question, address)).rivcot["text"] == traces[0].text
            for address in ("../out.png", str(outside), outside.as_uri(), "link.png", "\0", "a" * 5000):
                with pytest.raises(openai.BadRequestError, match="has no file"):
                    ask(open_client, chat(question, address))
        host.shutdown()


def test_the_key(stock, monkeypatch):
    monkeypatch.setenv("RIVCOT_API_KEY", "secret")
    with serving(stock(), key="secret") as client:
        assert client.base_url.host == "127.0.0.1" and ask(client, max_tokens=1).choices
        for call in (ask, lambda own: own.models.list()):
            with pytest.raises(openai.AuthenticationError):
                call(client.with_options(api_key="secre"))


def test_without_a_key_only_this_machines_pages_and_names_are_answered(client):
    body = json.dumps({"model": "m", "messages": CHATS[0], "max_tokens": 1})
    with httpx.Client(base_url=str(client.base_url), trust_env=False) as plain:
        sent = [{"Host": "other.test"}, {"Origin": "http://other.test"}, {"Origin": "http://localhost:3000"}]
        codes = [plain.post("chat/completions", content=body, headers=headers).status_code for headers in sent]
    assert codes == [403, 403, 200]


def test_stalled_uploads_take_no_place_in_the_queue(client):
    with ExitStack() as stalled:
        for _ in range(80):
            connection = stalled.enter_context(socket.create_connection(("127.0.0.1", client.base_url.port)))
            connection.sendall(b"POST /v1/chat/completions HTTP/1.1\r\nHost: localhost\r\nContent-Length: 99\r\n\r\n{")
        assert ask(client, max_tokens=1).choices


def test_what_chat_programs_send_with_every_request(client, traces):
    tools = [{"type": "function", "function": {"name": "clock"}}]
    text, _ = streamed(client, tools=tools, stop="", stream_options={"include_usage": None})
    assert text == traces[LONG].text
    called = [{"role": "assistant", "content": None}, {"role": "tool", "tool_call_id": "1", "content": "12:00"}]
    for messages in (chat("", PICTURE), [*CHATS[0], *called]):
        assert ask(client, messages, max_tokens=1).usage.completion_tokens == 1


def test_pictures_over_several_messages_are_all_shown(client):
    def prompt_tokens(name, **changes):
        messages = json.loads((ROOT / f"tests/cases/serve-pictures-over-messages/{name}.json").read_text())["messages"]
        return ask(client, [{**own, **changes} for own in messages], max_tokens=1).usage.prompt_tokens

    assert prompt_tokens("apart") == prompt_tokens("together")
    assert prompt_tokens("picture-last") == prompt_tokens("images-field") > prompt_tokens("images-field", images=None)


def test_an_answer_that_was_forced_and_is_whole_is_no_cut_reply(overfit):
    with serving(overfit, max_new_tokens=3) as client:
        reply = ask(client)
    assert (reply.rivcot["stop_reason"], reply.choices[0].finish_reason) == ("max_new_tokens", "stop")


def test_mistakes_in_its_settings(stock, monkeypatch):
    with closed_port() as taken:
        mistakes = {"port": urlsplit(taken).port, "api_key": "", "max_body_mb": 0, "picture_folder": "nowhere"}
        for (name, value), message in zip(
            mistakes.items(), ("cannot listen", "key", "above 0", "no folder"), strict=True
        ):
            with pytest.raises(rivcot.InputError, match=message):
                rivcot.serve(model=stock(), **{"port": 0, name: value})
    monkeypatch.setenv("RIVCOT_API_KEY", "")
    with pytest.raises(rivcot.InputError, match="not empty"):
        rivcot.serve(model=stock(), port=0)
