"""The `rivcot` command: flags in, one call of a public function, and text out."""

import atexit
import gc
import logging
import signal
import sys
from collections.abc import Sequence
from pathlib import Path

from modeling_rivcot.limits import InputError

from ..storage.resources import model_source
from .parser import parse
from .terminal import PrintableFormatter, printable, printable_streams, quiet_libraries


def _run(argv: list[str], own_process: bool) -> None:
    if argv[:1] == ["train"]:
        from ..training.run import main as train

        quiet_libraries()
        train(argv[1:])
    else:
        args = parse(argv)
        if argv[0] in ("app", "serve"):  # so that they clear up however they are asked to stop
            for name in {"SIGTERM", "SIGHUP"} & set(signal.Signals.__members__):
                if signal.getsignal(signal.Signals[name]) is signal.SIG_DFL:  # nohup's choice stands
                    signal.signal(signal.Signals[name], signal.default_int_handler)
        if argv[0] == "ask" and own_process and not args.settings.locator and _has_a_recipe(args.settings.model):
            _start_quickly()
        args.run(args)


def _has_a_recipe(model: str | None) -> bool:
    """A trained model's own locator needs none of the libraries that the others use."""
    config = Path(model_source(model), "config.json")
    return config.is_file() and b'"rivcot"' in config.read_bytes()


def _start_quickly() -> None:
    """For a process that asks one question and ends. Most of its time goes on importing transformers."""
    gc.disable()  # every collection would visit all that has been imported so far
    atexit.register(gc.freeze)  # and so would the last
    for unused in ("scipy", "torchvision"):  # transformers imports them wherever it finds them
        sys.modules.setdefault(unused, None)  # type: ignore[arg-type]


def _not_about_a_missing_gpu(record: logging.LogRecord) -> bool:
    """Saving a model imports DeepSpeed if it is installed, and on a CPU it then warns on standard output."""
    return record.module != "real_accelerator"


@printable_streams()
def main(argv: Sequence[str] | None = None) -> int:
    loggers, handler = [logging.getLogger(name) for name in ("rivcot", "dataset_scripts")], logging.StreamHandler()
    handler.setFormatter(PrintableFormatter())
    for logger in loggers:
        logger.setLevel(logging.INFO)
        logger.addHandler(handler)
    logging.getLogger("bitsandbytes").setLevel(logging.ERROR)  # PEFT imports it, and it warns even when unused
    logging.getLogger("DeepSpeed").addFilter(_not_about_a_missing_gpu)
    try:
        _run(list(sys.argv[1:] if argv is None else argv), own_process=argv is None)
    except (InputError, OSError) as error:
        print(f"rivcot: error: {printable(str(error))}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("rivcot: interrupted", file=sys.stderr)
        return 130
    finally:
        for logger in loggers:
            logger.removeHandler(handler)
    return 0
