"""Flags from a dataclass of settings, by simple-parsing, in the shapes that plain argparse would give them."""

import argparse
from dataclasses import MISSING
from typing import TYPE_CHECKING

from simple_parsing import ArgumentParser, DashVariant
from simple_parsing.wrappers import DataclassWrapper, FieldWrapper

from ..workflows.interface import help_of, listed

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

_STYLES = {"markdown": "Markdown tables", "latex": "LaTeX tables", "json": "one JSON object"}


class Parser(ArgumentParser):
    def __init__(self, prog: str, description: str | None = None) -> None:
        super().__init__(
            prog=prog,
            description=description,
            formatter_class=argparse.HelpFormatter,
            add_option_string_dash_variants=DashVariant.DASH,
        )

    def add_settings(self, kind: "type[DataclassInstance]", styles: tuple[str, ...]) -> None:
        """The parsed arguments get `settings`, and `style`, which is `text` or one of `styles`."""
        self.add_arguments(kind, "settings", dataclass_wrapper_class=_Flags)
        self.set_defaults(style="text")
        if styles:
            choice = self.add_mutually_exclusive_group()
            for style in styles:
                text = f"print {_STYLES[style]}"
                choice.add_argument(f"--{style}", dest="style", action="store_const", const=style, help=text)


class _Flag(FieldWrapper):
    """A switch takes no value and any other flag needs one, so that flags can stand before the positional arguments."""

    @property
    def option_strings(self) -> list[str]:
        return [self.field.metadata["flag"]] if "flag" in self.field.metadata else super().option_strings

    def get_arg_options(self) -> dict[str, object]:
        metadata = self.field.metadata
        options = {**super().get_arg_options(), "help": help_of(self.field)}
        if self.is_bool:
            return {**options, "action": "store_false" if self.default else "store_true"}
        options["nargs"] = "+" if options.get("nargs") == "*" and "action" not in metadata else None
        if metadata["positional"]:
            options["metavar"] = self.name
        else:
            options["metavar"] = "N" if options["type"] is int else self.name.upper()
            options["required"] = self.field.default is MISSING and self.field.default_factory is MISSING
        return options | {key: metadata[key] for key in ("metavar", "nargs", "action", "type") if key in metadata}


class _Flags(DataclassWrapper["DataclassInstance"]):
    """Under the headings that the settings name."""

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        groups: dict[str | None, argparse._ActionsContainer] = {None: parser}
        exclusive: dict[str | None, argparse._ActionsContainer] = {}
        for field in listed(self.dataclass):
            if not field.metadata.get("cmd", True):
                continue
            title = field.metadata.get("group")
            if title not in groups:
                groups[title] = parser.add_argument_group(title)
            if field.metadata.get("exclusive") and title not in exclusive:
                exclusive[title] = groups[title].add_mutually_exclusive_group()
            group = exclusive[title] if field.metadata.get("exclusive") else groups[title]
            flag = _Flag(field, parent=self)
            action = group.add_argument(*flag.option_strings, **flag.arg_options)
            if field.metadata.get("optional"):  # with argparse's own way, no flag could stand before it
                action.required = False
