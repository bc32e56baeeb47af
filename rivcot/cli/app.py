"""`rivcot app`."""

import argparse
from importlib.util import find_spec
from typing import Any

from modeling_rivcot.limits import InputError

from .common import add_loading_flags, quiet_libraries


def register(commands: Any) -> None:
    parser = commands.add_parser("app", help="ask about pictures in the browser, and watch the boxes and crops arrive")
    add_loading_flags(parser)
    parser.add_argument("--host", default="127.0.0.1", help="default: 127.0.0.1, which only this machine reaches")
    parser.add_argument("--port", type=int, metavar="N", help="default: the first free one from 7860")
    parser.set_defaults(run=_app)


def _app(args: argparse.Namespace) -> None:
    if not find_spec("gradio"):
        raise InputError("the app needs Gradio: run `pip install '.[app]'` in your clone of rivcot")
    if args.port is not None and not 0 < args.port < 2**16:
        raise InputError(f"--port must be from 1 to 65535, not {args.port}")
    from ..inference.loading import load_model
    from ..reporting.app import LAUNCH, build_app

    quiet_libraries()
    model = load_model(args.model, device=args.device, dtype=args.dtype)
    if model.recipe.layout.given:
        raise InputError(f"a model in the format {model.recipe.format} needs gold entities, which the app cannot give")
    build_app(model).launch(server_name=args.host, server_port=args.port, share=False, **LAUNCH)
