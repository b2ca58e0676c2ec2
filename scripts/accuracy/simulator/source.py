"""Renders an application's source tree from a template, for any set of changes made so far.

A template is a list of files, and a change is a named switch:

    === PATH                 starts a file
    === PATH if SWITCH       a file that the switch adds
    === PATH each SLOT       a file for every switch named SLOT:TOPIC, with "topic" replaced
    %if [!]SWITCH, %else, %each SLOT, %end      the same for lines; blocks do not nest
    <<SWITCH~old~new>>       the same within a line
    line @@MARK,MARK         names the line, so that stack traces can give its true number

SEQ in a path becomes the number of the change, as migrations need.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path

State = dict[str, int]  # the switches that are on, oldest first, each with its number
INLINE = re.compile(r"<<(\w+)~(.*?)~(.*?)>>")
DIRECTIVE = re.compile(r"^%(?:if !?|each )(\w+)|<<(\w+)~", re.MULTILINE)


@dataclass(frozen=True)
class Frame:
    path: str
    line: int
    function: str
    code: str


@dataclass(frozen=True)
class Template:
    header: str
    body: str
    switches: frozenset[str]


@cache
def _templates(style: str) -> list[Template]:
    folder = Path(__file__).parent / "styles"
    text = "".join((folder / f"{name}.tmpl").read_text(encoding="utf-8") for name in ("common", style))
    files = (part.split("\n", 1) for part in re.split(r"^=== ", text, flags=re.MULTILINE)[1:])
    return [
        Template(header, body, frozenset(block or inline for block, inline in DIRECTIVE.findall(body)))
        for header, body in files
    ]


def _about(text: str, topic: str) -> str:
    return text.replace("topic", topic).replace("Topic", topic.title()).replace("TOPIC", topic.upper())


def _topics(slot: str, switches: tuple[str, ...]) -> list[str]:
    return [switch.partition(":")[2] for switch in switches if switch.startswith(f"{slot}:")]


@cache
def _expand(body: str, on: tuple[str, ...]) -> str:
    def block(match: re.Match[str]) -> str:
        kind, negated, name, lines = match.groups()
        if kind == "each":
            return "".join(_about(lines, topic) for topic in _topics(name, on))
        then, _, otherwise = lines.partition("%else\n")
        return then if (name in on) != bool(negated) else otherwise

    text = re.sub(r"^%(if|each) (!?)(\w+)\n(.*?)^%end\n", block, body, flags=re.MULTILINE | re.DOTALL)
    return INLINE.sub(lambda match: match[3] if match[1] in on else match[2], text)


def _marked_files(style: str, state: State) -> Iterator[tuple[str, str]]:
    for template in _templates(style):
        path, kind, name = (*template.header.split(), "", "")[:3]
        if not kind:
            # Only the switches that a file mentions, so that the cache serves most commits.
            on = tuple(switch for switch in state if switch.partition(":")[0] in template.switches)
            yield path, _expand(template.body, on)
            continue
        for switch, number in state.items():
            slot, _, topic = switch.partition(":")
            if slot == name:
                yield _about(path, topic).replace("SEQ", f"{number:04}"), _about(template.body, topic)


@cache
def _unmarked(text: str) -> str:
    return re.sub(r" @@\S+$", "", text, flags=re.MULTILINE)


def tree(style: str, state: State) -> dict[str, str]:
    return {path: _unmarked(text) for path, text in _marked_files(style, state)}


def frames(style: str, state: State, function_pattern: str) -> dict[str, Frame]:
    """Where each mark is in this version of the source."""
    found = {}
    for path, text in _marked_files(style, state):
        function = ""
        for number, line in enumerate(text.splitlines(), 1):
            code, _, marks = line.partition(" @@")
            if definition := re.search(function_pattern, code):
                function = ".".join(filter(None, definition.groups()))
            for mark in filter(None, marks.split(",")):
                found[mark] = Frame(path, number, function, code.strip())
    return found
