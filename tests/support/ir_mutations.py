"""Seeded mutations of IR text. Most keep to the grammar, so that they get as far as the passes."""

import re

from all_dtypes import BY_NAME

from castwise.dialects import text
from castwise.dialects.elementwise import OPS
from castwise.dialects.function import FP64_MODES, PROMOTIONS

_TOKEN = re.compile(r'"[^"\n]*"|%\w+|\d+\.\d*(?:e[-+]?\d+)?|[\w.]+|\S')
_SIZE = re.compile(r"[bdijkmnst]\d*|gid|lid")
_INTEGERS = [0, 1, 2, 3, 4, 7, 8, 16, 33, 1000, 2**31, 2**62]
_KINDS = [
    list(BY_NAME),
    *([f"array.{n}" for n, row in OPS.items() if row.arity == arity] for arity in (1, 2, 3)),
    [op.name for dialect in text.DIALECTS for op in dialect.operations if not hasattr(op, "row")],
    ["add", "multiply", "maximum", "fmin", "argmax", "deviation", "logaddexp", "gcd", "hypot"],
    ["+", "-", "*", "floordiv", "mod"],
    ["true", "false"],
    list(FP64_MODES),
    list(PROMOTIONS),
]


def _like(token, tokens, rng):
    if token.isdigit():
        return str(rng.choice(_INTEGERS))
    if token[0].isdigit():
        return rng.choice(["0.0", "-0.0", "inf", "nan", "1.0e308", "1.0e-320", "2", "0.5", "-3.0"])
    if _SIZE.fullmatch(token):
        names = [each for each in tokens if _SIZE.fullmatch(each)]
        name, number = rng.choice(names), rng.choice(_INTEGERS)
        return rng.choice([name, name, str(number), f"({token} + {name})", f"({token} - {number})"])
    for kind in _KINDS:
        if token in kind:
            return rng.choice(kind)
    return rng.choice([each for each in tokens if each[0] == token[0]])


def mutate(source, rng):
    found = list(_TOKEN.finditer(source))
    tokens = [match[0] for match in found]
    word = rng.choice([match for match in found if match[0][-1].isalnum() or match[0] in "+-*"])
    anything = rng.choice(found)
    lines = source.splitlines(keepends=True)
    here, there = rng.randrange(len(lines)), rng.randrange(len(lines))
    match rng.choices(range(7), [8, 6, 1, 1, 1, 1, 1])[0]:
        case 0:
            return source[: word.start()] + _like(word[0], tokens, rng) + source[word.end() :]
        case 1:  # everywhere, which keeps types and names consistent
            new = _like(word[0], tokens, rng)
            return _TOKEN.sub(lambda match: new if match[0] == word[0] else match[0], source)
        case 2:
            return source[: anything.start()] + source[anything.end() :]
        case 3:
            return f"{source[: anything.start()]}{rng.choice(tokens)} {source[anything.start() :]}"
        case 4:
            del lines[here]
        case 5:
            lines.insert(there, lines[here])
        case 6:
            lines[here], lines[there] = lines[there], lines[here]
    return "".join(lines)
