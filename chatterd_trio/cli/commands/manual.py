"""The `completion` and `man` commands. Libraries make both from the parser."""

import re

from ... import __version__
from .arguments import build
from .printing import write_out

_PATHS = {"FILE": "FILE", "PATH": "FILE", "GLOB": "FILE", "DIR": "DIRECTORY"}


def print_completion(shell: str) -> None:
    import shtab

    parser, commands = build()
    for option in (each for command in commands.values() for each in command._actions):
        if isinstance(option.metavar, str) and option.metavar in _PATHS:
            vars(option)["complete"] = getattr(shtab, _PATHS[option.metavar])
    write_out(shtab.complete(parser, shell))


def print_man_page() -> None:
    from argparse_manpage.manpage import Manpage

    parser, commands = build()
    for command in commands.values():
        command.epilog = None  # the page has it once
    sections, parser.epilog = str(parser.epilog), None
    about = {"project_name": parser.prog, "version": __version__, "description": parser.description}
    page = Manpage(parser, _data=about | {"manual_title": "User Commands"})
    for section in re.split(r"\n\n(?=[a-z ]+:\n)", sections):
        heading, _, text = section.partition(":\n")
        verbatim = text.replace("\\", r"\e").replace("-", r"\-")
        page.add_section(heading.upper(), "=", f".nf\n{verbatim}\n.fi")
    write_out(str(page))
