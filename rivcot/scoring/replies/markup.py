"""A reply without what is not said to the reader: thinking, control tokens, JSON and markup."""

# ruff: noqa: RUF001 (replies use dashes, curly quotes and full-width marks)
import json
import re
from contextlib import suppress

# Control characters stand for the two kinds of markup that say where an answer begins and ends.
BOX, BOX_END, BOLD, BOLD_END = "\x02", "\x03", "\x04", "\x05"

_THOUGHT = r"(?:\w{1,12}:)?(?:think|thinking|thoughts?|reason|reasoning|analysis|scratchpad|reflection)"
THINKING_TAG = re.compile(
    rf"(?P<end></{_THOUGHT}>|[◁\[]/{_THOUGHT}[▷\]]|<\|(?:/|end_(?:of_)?){_THOUGHT}\|>|<\|{_THOUGHT}_end\|>"
    r"|<channel\|>|<\|channel\|>final<\|message\|>|\bassistantfinal)"
    rf"|<{_THOUGHT}>|[◁\[]think[▷\]]|<\|(?:(?:begin|start)_(?:of_)?)?{_THOUGHT}(?:_start)?\|>"
    r"|<\|channel(?:\|>analysis|>thought)",
    re.IGNORECASE,
)
CONTROL_TOKEN = re.compile(
    r"<[|｜][^<>\n]{1,40}>|<\w{1,20}\|>|</?(?:s|pad|bos|eos|unk|(?:start|end)_of_\w{1,20})>|\[/?(?:INST|EOS|PAD|END)\]"
)
_TURN_END = re.compile(
    r"<[|｜](?:im_end|eot(?:_id)?|end|end_?of_?text|end_of_turn|end▁of▁sentence)[|｜]>|<turn\|>|</s>|<eos>"
    r"|<end_of_(?:turn|utterance)>"
)
_NEXT_QUESTION = re.compile(r"\n(?:Question|User|Human):")
_HEADER_END = re.compile(r"<\|(?:message|end_header_id|im_sep)\|>")
_ROLE = re.compile(r"\A\s*(?:(?P<other>user|system|human)|assistant|model)(?::|\n)", re.IGNORECASE)

_JSON_STRING = r""""(?:[^"\\\n]|\\.){0,500}"|'[^'\n]{0,500}'"""
_JSON_VALUE = rf"{_JSON_STRING}|\[[^\[\]{{}}]{{0,500}}\]|[\w.+-]{{1,40}}(?=\s{{0,20}}[,}}])"
# The first of these that a reply has holds its answer.
_JSON_KEYS = [
    re.compile(rf"""[{{,]\s{{0,40}}["'](?:{keys})["'] ?:\s{{0,40}}({_JSON_VALUE})""", re.IGNORECASE)
    for keys in (
        r"final[ _]?(?:answers?|choice|option)",
        r"(?:(?:correct|best|short|my)[ _]?)?(?:answers?|ans)(?:\(s\)|[ _]?(?:letters?|choice|option))?|答案",
        r"(?:correct|selected|chosen|best)(?:[ _]?(?:answer|option|choice|letter)s?)?|prediction|selection",
        r"choice|option|letter|result|response|final|label",
    )
]

_TAGGED = re.compile(
    r"<((?:final[_ ]?)?answer|ans|solution|result|conclusion|choice|output)>(?P<a>[^\0]{0,500}?)</\1>"
    r"|<\|(?:begin_of_(?:box|solution|answer)|answer_start)\|>(?P<b>[^\0]{0,500}?)<\|(?:end_of_\w+|answer_end)\|>"
    r"|\[answer\](?P<c>[^\0]{0,500}?)\[/answer\]|<answer>(?P<d>[^<>\n]{1,200}$)",
    re.IGNORECASE,
)
_GROUP = r"((?:[^{}]|\{[^{}]{0,200}\}){0,300})"
_LATEX_STYLE = re.compile(
    rf"\\(?:text(?:bf|it|rm|tt|sf|normal)?|math(?:rm|bf|it|sf|tt)|mbox|bf|bm|boldsymbol"
    rf"|emph|underline|operatorname) ?\{{{_GROUP}\}}"
)
_LATEX_BOX = re.compile(rf"\\?(?:boxed|fbox|framebox) ?\{{{_GROUP}\}}")
_LATEX_MATH = re.compile(
    r"\$\$([^$]{1,300})\$\$|\\\(([^\0]{1,300}?)\\\)|\\\[([^\0]{1,300}?)\\\]"
    r"|(?<![\w$\\])\$(?![ ,.])([^$\n]{1,300})(?<![ \\])\$(?![\d$])|\$ (\w{1,20}) \$(?!\d)"
)
_EMPHASIS = re.compile(
    r"(?<![A-Za-z0-9*_`])(\*{1,3}|_{1,3}|`{1,3})(?![\s*_`])(?P<a>[^\n]{1,300}?)(?<![\s*_`])\1(?![A-Za-z0-9*_`])"
    r"|<(b|i|u|em|strong|code|mark|span)(?: [^<>]{0,80})?>(?P<b>[^\n]{0,300}?)</\3>"
)
_LINE_LEAD = re.compile(r"(?m)^(?:```\w*$|[-*_=]{3,}$|(?:#{1,6}|>(?! \d+$)|[-*•+✅✔👉]\ufe0f?) )")


def without_thinking(text: str) -> str:
    """A block that never ends hides the rest. One that never begins, as when the prompt opened it, hides the start."""
    kept: list[str] = []
    start, thinking = 0, False
    for tag in THINKING_TAG.finditer(text):
        if tag["end"]:
            kept = kept if thinking else []
            start, thinking = tag.end(), False
        elif not thinking:
            kept.append(text[start : tag.start()])
            thinking = True
    return "\n".join(kept if thinking else [*kept, text[start:]])


def turns(text: str) -> list[str]:
    """The model's own turns. One that runs past its end token goes on to invent questions, and to answer them."""
    own, answer = [], re.search(r"(?i)\banswer(?:\(s\))?(?::| is) ?\S", text)
    if answer and (invented := _NEXT_QUESTION.search(text, answer.end())):
        text = f"{text[: invented.start()]}<eos>{text[invented.start() :]}"
    for turn in _TURN_END.split(text):
        turn = _TAGGED.sub(lambda tag: BOX + _inside(tag) + BOX_END, turn)
        turn = CONTROL_TOKEN.sub("", _HEADER_END.sub("\n", turn))
        role = _ROLE.match(turn)
        if turn.strip() and not (role and role["other"]):
            own.append(turn[role.end() :] if role else turn)
    return own


def _inside(match: re.Match[str]) -> str:
    return match[match.lastindex or 0].strip()


def _json_text(value: str) -> str:
    if value.startswith("["):
        return ", ".join(map(_json_text, re.findall(rf"{_JSON_STRING}|[\w.+-]+", value)))
    if value.startswith('"'):
        with suppress(ValueError):
            return str(json.loads(value))
    return "" if value in ("null", "None") else value.strip("\"'")


def _without_json(text: str) -> str:
    """An object with an answer is that answer, whatever its other fields say. It may be cut off, or not strict JSON."""
    for key in _JSON_KEYS if "{" in text else ():
        if fields := list(key.finditer(text)):
            values = {_json_text(field[1]) for field in fields}
            closed = text.rfind("}", fields[-1].end())
            after = text[closed + 1 :].lstrip("]") if closed >= 0 else ""
            return f"{BOX}{values.pop() if len(values) == 1 else ''}{BOX_END}\n{after}"
    return text


def _emphasised(match: re.Match[str]) -> str:
    inner = _EMPHASIS.sub(_inside, _inside(match))
    return inner if re.search(r"(?i)\banswer|答案|[:：]$", inner) else BOLD + inner + BOLD_END


def _tidy(text: str) -> str:
    lines = (" ".join(line.split()) for line in text.splitlines())
    return re.sub(r"\n{3,}", "\n\n", "\n".join(lines)).strip()


def without_markup(text: str) -> str:
    r"""Marks count only in pairs, so a product or a price stays as it is.

    >>> without_markup("### **Answer:** 3 * 4 for $5, or \\(\\text{two}\\)")
    'Answer: 3 * 4 for $5, or two'
    """
    text = _LINE_LEAD.sub("", _tidy(_without_json(text)))
    for _ in range(2):  # one style may hold another
        text = _LATEX_STYLE.sub(r"\1", text)
    text = _LATEX_BOX.sub(lambda box: BOX + _inside(box) + BOX_END, text)
    text = re.sub(rf"\${{1,2}}\s?({BOX}[^{BOX_END}]{{0,300}}{BOX_END})\s?\${{1,2}}", r"\1", text)
    text = _LATEX_MATH.sub(_inside, re.sub(r"~~[^~\n]{1,100}~~", "", text))
    text = re.sub(r"\\(?:[,;: ]|q?quad\b|(?:displaystyle|bf|rm)\b)|<br ?/?>|</?p>", " ", text)
    text = re.sub(r"\\([%$&#_])|\\(?:left|right)(?![a-z])|\{(,)\}", r"\1\2", text)
    return _tidy(_EMPHASIS.sub(_emphasised, text))
