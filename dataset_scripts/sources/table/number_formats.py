"""A number or a date as a spreadsheet shows it, by its cell's number format."""

import datetime
import re
from decimal import ROUND_HALF_UP, Decimal
from fractions import Fraction

_LITERAL = r'"[^"]*"|\\.|\[[^\]]*\]|[_*].'
_DIGITS = r"(?P<whole>[#0?][#0?,]*)?(?:\.(?P<decimals>[#0?]+))?(?P<exponent>E[+-]0+)?"
_DATE_CODES = {"yyyy": "%Y", "yy": "%y", "mmmm": "%B", "mmm": "%b", "mm": "%m", "dddd": "%A", "ddd": "%a", "dd": "%d"}


def _literals(text: str) -> str:
    """Quotes and backslashes show what they hold, and brackets only a currency."""

    def shown(match: re.Match[str]) -> str:
        currency = re.match(r"\[\$([^-\]]*)", match[0])
        return currency[1] if currency else {'"': match[0][1:-1], "\\": match[0][1:]}.get(match[0][0], "")

    return re.sub(_LITERAL, shown, text)


def _digits(value: Decimal, pattern: str) -> str:
    if fraction := re.fullmatch(r"([#0] )?[?#]+/([?#]+)", pattern):
        exact = Fraction(value).limit_denominator(10 ** len(fraction[2]) - 1)
        units = int(exact) if fraction[1] else 0
        return " ".join(str(part) for part in (units, exact - units) if part) or "0"
    if not (parts := re.fullmatch(_DIGITS, pattern)):  # marks stand between the digits, as in a phone number
        digits = iter(f"{value:.0f}".zfill(len(re.findall("[0#]", pattern))))
        return re.sub("[0#]", lambda _: next(digits), pattern) + "".join(digits)
    whole, decimals = parts["whole"] or "", parts["decimals"] or ""
    if parts["exponent"]:
        return f"{float(value):.{len(decimals)}E}"
    value /= 1000 ** (len(whole) - len(whole.rstrip(",")))
    rounded = value.quantize(Decimal(10) ** -len(decimals), ROUND_HALF_UP)
    before, _, after = f"{rounded:{',' * (',' in whole.rstrip(','))}f}".partition(".")
    after = after.rstrip("0").ljust(decimals.count("0"), "0")
    return before.lstrip("0").zfill(whole.count("0")) + (after and f".{after}")


def shown_number(value: float, number_format: str) -> str:
    """
    >>> shown_number(9, "0.00"), shown_number(-1234.5, '#,##0.00 "kg";(#,##0)'), shown_number(0.5, "# ?/?")
    ('9.00', '(1,235)', '1/2')
    """
    general = str(value) if isinstance(value, int) else f"{value:.15g}"
    sections = re.findall(rf"(?:{_LITERAL}|[^;])+", number_format) or ["General"]
    place = 1 if value < 0 and len(sections) > 1 else 2 if value == 0 and len(sections) > 2 else 0
    if "General" in sections[place] or "@" in sections[place] or abs(value) >= 10**15:
        return re.sub("General|@", general, _literals(sections[place])) if abs(value) < 10**15 else general
    masked = re.sub(_LITERAL, lambda match: " " * len(match[0]), sections[place])
    if not (digits := re.search(r"\.?[#0?](?:.*[#0?])?,*", masked)):
        return _literals(sections[place]).strip()
    before, pattern, after = (
        _literals(sections[place][a:b]) for a, b in ((0, digits.start()), digits.span(), (digits.end(), None))
    )
    size = abs(Decimal(general)) * 100 ** masked.count("%")
    return ("-" * (value < 0 and not place) + before + _digits(size, pattern) + after).strip()


def shown_date(value: datetime.date | datetime.time | datetime.timedelta, number_format: str) -> str:
    """In ISO's order if the format is the default one, which each country's spreadsheet shows in its own way.

    >>> shown_date(datetime.datetime(2021, 3, 4, 9, 5), "d mmm yyyy h:mm")
    '4 Mar 2021 9:05'
    """
    pattern = number_format.partition(";")[0]
    if isinstance(value, datetime.timedelta):  # a duration, whose first unit is in brackets and has no limit
        units, left, parts = {"h": 3600, "m": 60, "s": 1}, round(value.total_seconds()), []
        for code in re.findall("h+|m+|s+", pattern.lower()):
            count, left = divmod(left, units[code[0]])
            parts.append(f"{count:0{len(code)}}")
        return ":".join(parts)
    if pattern in ("mm-dd-yy", "m/d/yy h:mm"):
        return str(value).removesuffix(" 00:00:00")
    hours = "%I" if "AM/PM" in pattern else "%H"
    codes = {**_DATE_CODES, "hh": hours, "ss": "%S", "am/pm": "%p"}

    def shown(match: re.Match[str]) -> str:
        code = match[0].lower()
        if code[0] not in "ymdhsa":
            return _literals(match[0])
        minutes = code[0] == "m" and ":" in pattern[max(match.start() - 1, 0) : match.end() + 1]
        text = value.strftime("%M" if minutes else codes.get(code) or codes.get(code * 2, ""))
        return text.removeprefix("0") if len(code) == 1 else text

    return re.sub(rf"(?i){_LITERAL}|AM/PM|y+|m+|d+|h+|s+", shown, pattern).removesuffix(" 0:00:00")
