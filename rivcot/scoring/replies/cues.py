"""The words that show how a sentence is meant: as a reason, a supposition, a second thought or a refusal."""

# ruff: noqa: RUF001 (replies use dashes, curly quotes and full-width marks)
import re

from .markup import BOLD_END, BOX_END


def words(pattern: str, unspaced: str = "") -> re.Pattern[str]:
    """Any of these as whole words, or any of `unspaced` in a script that writes no spaces."""
    return re.compile(rf"\b(?:{pattern})(?![a-z])" + (unspaced and f"|{unspaced}"), re.IGNORECASE)


SENTENCE_END = re.compile(rf"(?<!\bi\.e)[.!?][{BOLD_END}{BOX_END}\"')]{{0,2}}(?: |$)|[\n。！？]")
CLAUSE_END = re.compile(r"[,;:，；—–]| - |\b(?:so|therefore|thus|hence|but|and)\b|所以|因此|但", re.IGNORECASE)
YES_NO = re.compile(
    r"(?i:(yes|no))(?!, (?:wait|sorry|hold on|I can help)\b)"
    r"(?:$|[,.!;:—–](?! ?\d)| [-–—(]|\n| (?=(?:there|it|I|he|she|they|we|you|the|this|that|because)\b))"
)

REASON = words(
    r"because|since|as(?! well)|given|which|while|whereas|but|(?:al)?though|unlike|not|rather than|instead of|over"
    r"|based on|according to|judging|due to",
    "因为|而|不是",
)
NEGATION = words(
    r"(?<=[-–—:] )no(?=\W*$)|not|cannot|\w{1,9}n't|never|neither|nor|wrong|incorrect|false|too \w+|unlikely|fails?"
    r"|rul\w+ (?:\w+ ){0,2}out|(?:exclud|eliminat|discard|reject)\w*",
    "[不错錯✗✘❌]|排除",
)
UNREAL = words(r"would(?:n't)?|were(?:n't)?|had|might|could|otherwise|suppos\w+|imagin\w+|hypothetical\w*")
CONDITION = words(
    r"if(?! (?:I|we) (?!had|were|was))|unless|whether|suppos\w+|imagin\w+|otherwise"
    r"|hypothetical\w*|in (?:that|which|such a|the other) case"
    r"|^(?:had|were|should|without|only|provided|when(?:ever)?(?! (?:I|we)\b))"
    r"|in the (?:event|form(?:at)?)|for (?:example|instance)|e\.g",
    "如果|假如|假设|若|否则|要是",
)
# Words that make an answer a wrong one, a mere candidate, a former one or somebody else's.
_DISTANCING = (
    r"wrong|incorrect|false|common(?:ly|est)?|frequent\w*|popular|tempt\w+|trap|distract\w+|mislead\w+|confus\w+"
    r"|naive\w*|mistaken?(?:ly)?|careless|hasty|worst|least|possible|potential|available|candidate|alternative"
    r"|another|other|runner-up|(?:second|next)(?=[ -](?:best|most|closest|choice)| $)|first|initial|earlier|previous"
    r"|original|preliminary|tentative|draft|your|their|his|her|sample|example|some|many"
)
# Words that report what is said next, or hold it open.
_REPORTING = (
    r"people|others|(?:some|any)(?:one|body)|students?|learners?|beginners?|readers?|often|mistakenly|wrongly"
    r"|(?<!I )(?<!I'd )(?<!we )(?<!I would )(?<!I do )(?<!can )"
    r"(?:think|believe|claim|assume|expect|argue|guess|say|suppose|conclude)(?= (?:that )?(?:the|it)\b| ?$)"
    r"|first (?:guess|thought|glance|sight|impression|instinct)|at first|initially|originally|previously"
    r"|I (?:first )?(?:thought|said|wrote|assumed)|almost|nearly|perhaps|maybe|might|may|could|doubt|unsure"
    r"|(?:not|cannot|\w{1,9}n't) (?:\w+ )?(?:think|say|sure|certain|believe|mean|tell|confirm|claim|assume|conclude)"
)
_UNSPACED = "错误|錯誤|可能|常见|有人|也许|不[能应要该]?$|误$"
REPORTED = words(_REPORTING, _UNSPACED)
ATTRIBUTED = words(f"{_DISTANCING}|{_REPORTING}", _UNSPACED)
SELF_CORRECTION = (
    r"actually|wait|sorry|oops|whoops|correction|hold on|hang on|my (?:mistake|bad|apologies)|scratch that|or rather"
    r"|(?:on )?second thoughts?|on reflection|I meant?|make (?:that|it)"
)
SECOND_THOUGHTS = words(
    rf"{SELF_CORRECTION}|hmm+|oh|no(?=[,.!:]| [-–—])|nope|after all|corrected|updated?|edit|in fact|now I see|I see now"
    r"|(?:second|closer|another|further) (?:look|glance|inspection|thought|reading)|double-check\w*"
    r"|(?:(?:if|when|once) (?:I|we|you) )?(?:(?:look|check|read|count|think)\w* (?:\w+ ){0,3}?"
    r"(?:again|closer|closely|carefully)|zoom(?:ing)? in)"
    r"|(?:my|an?) (?:earlier|previous|first|initial) (?:mistake|error)"
    r"|re-?(?:consider|check|read|think|examin|count|vis|view|evaluat|alis|aliz)\w*|mis(?:read|took|counted|spoke)"
    r"|I (?:was|am) (?:wrong|mistaken)|I made an? \w+|(?:that|this)(?:'s| is| was) (?:wrong|incorrect|not right)"
    r"|chang\w+ my|(?:ignore|disregard|forget|strike) (?:that|this|my)|take (?:that|it) back",
    "不对|等等|更正|其实|再看|抱歉|重新|仔细",
)
WITHDRAWAL = words(
    r"I (?:was|am) (?:wrong|mistaken)|I (?:made a mistake|misread|miscounted|withdraw|retract)|my mistake|never mind"
    r"|(?:scratch|ignore|disregard|forget|strike) (?:that|this|my)|take (?:that|it) back|chang\w+ my mind"
    r"|(?:that|this|it|my answer)(?:'s| is| was| seems| looks) (?:wrong|incorrect|a mistake)"
    r"|(?:seems|looks) (?:off|odd)"
    r"|(?:may|might|must) (?:be wrong|be mistaken|have misread)|(?:that|this|it) (?:no longer|is no good)"
    r"|(?:that|this|it)(?:'s not| is not| was not| isn't| cannot be| can't be) (?:right|correct|it)"
    r"|(?:that|this) (?:does not|doesn't|cannot|can't) (?:fit|match|work|hold|add up|seem|look|make sense|be)"
    r"|(?:wait|actually|hmm+),? no$"
    r"|(?:that|this|it)(?:'s| is| was) (?:an?|my|the) (?:mis\w+|error|slip|typo|blunder|wrong)"
    r"|I(?:'ve| have)? (?:mis(?!s\b)\w+|erred|mixed|confused|overlooked|got (?:it|that) wrong|spoke too)",
    "不对",
)
REFUSAL = words(
    r"(?:I|we)(?:'m| am| really| still| just| honestly){0,3} (?:can ?not|can't|could not|couldn't|(?:un|not )able to)"
    r" (?:\w+ly )?(?:tell|say|determine|decide|answer|choose|read|help|make (?:it )?out|identify|know|be sure"
    r"|(?:see|view|open) (?:the |this |your |any )?(?:image|picture|photo)s?)"
    r"|I (?:do not|don't) know|no idea|I(?:'m| am) (?:not sure|unsure)|not enough information"
    r"|(?:impossible|not possible|hard|no way|unable) to (?:tell|say|determine|know|answer|read)"
    r"|(?:cannot|can't) be (?:determined|read|answered)",
    "无法(?:确定|判断|回答|看清)|看不清|不确定",
)
