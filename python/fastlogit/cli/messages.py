"""The library's messages, reworded for the command."""

import re
import shlex
from ast import literal_eval
from collections.abc import Collection

_VALUE = r"""'(?:[^'\\]|\\.)*'|"[^"]*"|True|False|-?\d+(?:\.\d+)?(?:e-?\d+)?"""
_ARGUMENT = re.compile(
    rf"(?P<csv>fl\.csv\(path, )?(?<![\w.'-])(?P<name>[a-z][a-z0-9_]*)="
    rf"(?:\[?(?P<value>{_VALUE})\]?|\[?\.\.\.\]?|(?=[\s.,)]|$))(?(csv)\))"
)
_BARE_ARGUMENT = re.compile(r"(^[a-z]\w*(?= (?:must|says|names|applies) )|(?<= )max_iter\b)")
_FAMILY = re.compile(r"\bfl\.(multinomial|ordinal|conditional|mixed)\b")
_RENAMED = {"y": "--response"}


def one_line(message: object) -> str:
    """A message on one line. Carets under a formula become an arrow inside it."""
    lines = str(message).splitlines()
    if len(lines) > 2 and lines[-1].lstrip().startswith("^"):
        place, formula = lines.pop().index("^"), lines.pop()
        lines.append(f"In: {formula[:place].lstrip()}-->{formula[place:]}")
    return " ".join(map(str.strip, lines))


def with_flags(message: str, flags: Collection[str]) -> str:
    """A message that names these flags where it named Python's arguments."""

    def flag_of(match: re.Match[str]) -> str:
        name, value = match["name"], match["value"]
        flag = _RENAMED.get(name, "--" + name.replace("_", "-"))
        if value == "False" and (negated := f"--no-{flag[2:]}") in flags:
            return negated
        if flag not in flags:
            return match[0]
        if value in (None, "True"):
            return flag
        text = str(literal_eval(value))
        quoted = {"'": '"\'"', ".": "'.'", ",": "','"}.get(text) or shlex.quote(text)
        return f"{flag}{'=' if text.startswith('-') else ' '}{quoted}"

    def as_flag(match: re.Match[str]) -> str:
        name = match[1].replace("_", "-")
        return f"--{name}" if f"--{name}" in flags else match[1]

    message = _ARGUMENT.sub(flag_of, message)
    message = _BARE_ARGUMENT.sub(as_flag, message)
    if "--family" in flags:
        message = _FAMILY.sub(r"--family \1", re.sub(r"\b([Cc])all (?=fl\.)", _use, message))
    return message


def _use(match: re.Match[str]) -> str:
    return "Use " if match[1] == "C" else "use "
