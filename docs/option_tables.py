"""Writes the option tables of reference/commands.md from the command line. Run `make docs`."""

import re
from collections import defaultdict
from pathlib import Path

import click

from fraudstream_console.cli import fraudstream

PAGE = Path(__file__).parent / "reference" / "commands.md"
MARKER = "<!-- Everything below is written by make docs. To change it, edit the command's help. -->"
CONTEXT = click.Context(fraudstream, show_default=True)
# A command that has all the options of one of these sets links to them instead of listing them.
SHARED = {
    "Kafka options": "bootstrap kafka-config client topic alerts-topic dead-letter-topic "
    "outcomes-topic statistics-topic partitions give-up-after",
    "File options": "label time amount id entity drop mapping encoding sheet dates skip-bad-rows",
}


def commands(group=fraudstream, prefix=""):
    for name in group.list_commands(CONTEXT):
        command = group.get_command(CONTEXT, name)
        if isinstance(command, click.Group):
            yield from commands(command, f"{prefix}{name} ")
        else:
            yield prefix + name, command


def row(option):
    usage, text = option.get_help_record(CONTEXT)
    meaning, *notes = re.split(r"(?:^|  )\[", text)
    if isinstance(option.type, click.Choice):
        usage = f"{option.opts[0]} NAME"
        meaning += f" One of {', '.join(f'`{choice}`' for choice in option.type.choices)}."
    details = "; ".join(note.removesuffix("]") for note in notes).replace("<", "&lt;")
    cells = (f"`{usage}`", " ".join(meaning.split()), details)
    return "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |"


def table(rows):
    return "\n".join(["| Option | Meaning | Default, range and variable |", "|---|---|---|", *rows])


def page():
    parts, shared = [PAGE.read_text("utf-8").split(MARKER)[0] + MARKER], defaultdict(dict)
    for name, command in commands():
        options = [each for each in command.params if isinstance(each, click.Option)]
        rows = {each.opts[0].removeprefix("--"): row(each) for each in options if not each.hidden}
        usage = " ".join(["fraudstream", name, *command.collect_usage_pieces(CONTEXT)])
        example = (command.epilog or "").removeprefix("Example: ")
        description = re.sub(r"(?m)^ +|\x08\n", "", command.help).strip()
        parts += [f"## {name}", f"```sh\n{example}\n```", description, f"Usage: `{usage}`"]
        for title, names in SHARED.items():
            if rows.keys() >= set(names.split()):
                for each in names.split():
                    if shared[title].setdefault(each, rows[each]) == rows[each]:
                        del rows[each]
                parts[-1] += f". It takes the [{title}](#{title.lower().replace(' ', '-')})"
        parts[-1] += "."
        parts += [table(rows.values())] if rows else []
    for title, rows in shared.items():
        parts += [f"## {title}", table(rows.values())]
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
