"""The stated limits on input, and the error that refuses it."""

# Pillow itself refuses pictures from 179 megapixels on.
MAX_PIXELS = 170_000_000
MAX_SIDE = 65_535  # as in JPEG. Resizing costs by the side, however thin the picture.
MAX_QUESTION_CHARS = 20_000
MAX_OPTIONS = 26
MAX_CROPS = 64
MAX_PICTURES = 32  # of one question
MAX_PAGES = 100  # of one question's documents
MAX_PAGE_INCHES = 120
MAX_DOWNLOAD_BYTES = 256 * 2**20
MAX_CROP_TEXT = 400  # characters
ANSWER_TOKENS = 64  # what an answer may take beyond `max_new_tokens`
NOT_FINITE = "the model's logits are not finite: its weights are broken, or its dtype is too narrow"


class InputError(ValueError):
    """A mistake in what the user gave us. The message names the cause and can be shown as it is."""
