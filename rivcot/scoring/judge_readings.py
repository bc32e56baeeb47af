"""Having a language model read the replies that the rules leave unparsed. It is never shown the gold answer."""

from contextlib import suppress
from dataclasses import replace
from functools import partial
from multiprocessing.pool import ThreadPool

from dataset_scripts.word_forms import normalise
from modeling_rivcot.conversation import Answer, write_question
from modeling_rivcot.question import Question

from ..client.cache import Cache, default_folder
from ..client.chat import BadReplyError, Chat, Prompt
from ..client.settings import LanguageModelSettings
from .grades import Grade, Graded, as_asked
from .replies.markup import without_thinking

_LONGEST = 8000  # characters, from the end of a reply
_PROMPT = Prompt(
    "You get a question and somebody's reply. Report the answer on which that reply settles, and do not answer the "
    'question yourself. Where there are options, give their letters, such as "A, C". Otherwise copy the answer\'s '
    "words from the reply. Give null if the reply settles on none.",
    ({"question": "What is the platform's number?", "reply": "It could be 3, but no: I read 8."}, {"answer": "8"}),
)


def _answer(question: Question, reply: str, read: dict[str, object]) -> Answer:
    if (answer := read.get("answer")) is None:
        return None
    if not question.options:
        if normalise(str(answer)) not in " ".join(reply.casefold().split()):
            raise BadReplyError("the answer is not in the reply's own words")
        return str(answer)
    letters = set(filter(str.isalnum, str(answer)))
    if not letters <= set(question.letters):
        raise BadReplyError(f"the answer is not among the letters {', '.join(question.letters)}")
    return sorted(letters)


def with_readings(graded: Graded, server: LanguageModelSettings) -> Graded:
    chat = Chat(server, Cache(default_folder("judge")))

    def read(grade: Grade) -> Grade:
        if grade.given or grade.is_open or not (reply := without_thinking(grade.text).strip()[-_LONGEST:]):
            return grade
        question = as_asked(grade.record, grade.row)
        given = {"question": write_question(question), "reply": reply}
        with suppress(BadReplyError):  # it stays unparsed
            return replace(grade, reading=chat.ask(_PROMPT, given, partial(_answer, question, reply)))
        return grade

    with ThreadPool(server.concurrency) as pool:
        grades = pool.map(read, graded.grades, chunksize=1)
    chat.check()
    count = sum(bool(grade.reading) for grade in grades)
    tallies = {**graded.tallies, "unparsed": graded.tallies["unparsed"] - count, "read_by_judge": count}
    return replace(graded, grades=grades, tallies=tallies)
