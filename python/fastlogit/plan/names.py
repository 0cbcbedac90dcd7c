"""Finding a term, a variable or a coefficient by a name that may be spelt differently."""

import re
from collections.abc import Collection

_PIECE = re.compile(r""""[^"]*"|'[^']*'|`[^`]*`|\*\*|\S""")


def find_name(name: object, known: Collection[str]) -> str | None:
    """The known name that is meant, or None if there is no such name or there are several.

    Spaces outside quotes, the kind of quotes, ``**`` for ``^``, and the order of an interaction's
    parts do not matter: ``sex:ns(age,3)`` finds ``ns(age, 3):sex``.
    """
    if not isinstance(name, str):
        return None
    if name in known:
        return name
    wanted = _spelling(name)
    found = {candidate for candidate in known if _spelling(candidate) == wanted}
    return found.pop() if len(found) == 1 else None


def _spelling(name: str) -> list[str]:
    """The parts of an interaction, sorted, each in a standard form."""
    parts, depth = [""], 0
    for piece in _PIECE.findall(name):
        depth += (piece in "([") - (piece in ")]")
        if piece == ":" and depth == 0:
            parts.append("")
        elif len(piece) > 1 and piece[0] in "'`":
            parts[-1] += f'"{piece[1:-1]}"' if piece[0] == "'" else "".join(piece[1:-1].split())
        else:
            parts[-1] += "^" if piece == "**" else piece
    return sorted(parts)
