"""What a server's answers have cost."""

from collections import Counter
from collections.abc import Mapping


def usage_in_words(usage: Mapping[str, int] | None) -> str:
    """
    >>> usage_in_words({"requests": 2, "prompt_tokens": 310, "completion_tokens": 9, "whole_prompt_tokens": 1150})
    'The server read 310 tokens and wrote 9, in 2 requests. With whole pictures it would have read about 1,150.'
    """
    if not (counts := Counter(usage))["prompt_tokens"]:
        return ""
    requests = f"{counts['requests']:,} request{'s' * (counts['requests'] != 1)}"
    said = (
        f"The server read {counts['prompt_tokens']:,} tokens and wrote {counts['completion_tokens']:,}, in {requests}."
    )
    if whole := counts["whole_prompt_tokens"]:
        said += f" With whole pictures it would have read about {whole:,}."
    return said + f" Measuring that took {counts['measuring_tokens']:,} more." * bool(counts["measuring_tokens"])
