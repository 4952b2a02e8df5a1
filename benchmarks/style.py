"""How dense the code is, beside the libraries whose style it follows.

    python benchmarks/style.py               # the table; peers that are not installed are left out
    python benchmarks/style.py PATH...       # each line there that breaks a rule of style

The figures are signs of how hard the code is to read, and tests/test_style.py caps them.
"""

import ast
import io
import sys
import tokenize
from collections import Counter
from collections.abc import Iterable, Iterator
from importlib.util import find_spec
from pathlib import Path
from statistics import median

PEERS = ("httpcore", "trio", "structlog")
MOST_COLUMNS = 100
# Its bytes are part of stored fingerprints, so it cannot be restyled.
FROZEN = "wheel_timer.py"
_NOT_CODE = (tokenize.COMMENT, tokenize.NL, tokenize.NEWLINE, tokenize.INDENT, tokenize.DEDENT)


def modules_in(path: Path) -> list[Path]:
    """Without tests, generated files, and httpcore's second copy of itself."""
    if path.is_file():
        return [path]
    return [
        module
        for module in sorted(path.rglob("*.py"))
        if not {"_tests", "_sync"} & set(module.parts) and not module.name.startswith("_generated")
    ]


def _is_parallel_assignment(node: ast.AST) -> bool:
    if not isinstance(node, ast.Assign):
        return False
    return isinstance(node.targets[0], ast.Tuple) and isinstance(node.value, ast.Tuple)


def _docstring_lines(tree: ast.AST) -> set[int]:
    return {
        number
        for node in ast.walk(tree)
        if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
        for number in range(node.lineno, (node.end_lineno or node.lineno) + 1)
    }


def count(text: str) -> Counter[str]:
    tree = ast.parse(text)
    nodes = list(ast.walk(tree))
    tokens = list(tokenize.generate_tokens(io.StringIO(text).readline))
    code_lines = {
        number
        for token in tokens
        if token.type not in _NOT_CODE and token.string
        for number in range(token.start[0], token.end[0] + 1)
    }
    comments = [token.string for token in tokens if token.type == tokenize.COMMENT]
    return Counter(
        lines=len(text.splitlines()),
        code=len(code_lines - _docstring_lines(tree)),
        ternaries=sum(isinstance(node, ast.IfExp) for node in nodes),
        walruses=sum(isinstance(node, ast.NamedExpr) for node in nodes),
        parallel_assignments=sum(map(_is_parallel_assignment, nodes)),
        comments=len(comments),
        long_lines=sum(len(line) > MOST_COLUMNS for line in text.splitlines()),
        format_skips=sum("fmt:" in comment for comment in comments),
    )


def figures(modules: Iterable[Path]) -> dict[str, float]:
    counts = [count(module.read_text()) for module in modules]
    total = sum(counts, Counter[str]())
    per_thousand = 1000 / total["code"]
    return {
        "lines of code": total["code"],
        "ternaries per 1,000": total["ternaries"] * per_thousand,
        "walruses per 1,000": total["walruses"] * per_thousand,
        "a, b = x, y per 1,000": total["parallel_assignments"] * per_thousand,
        "comments per 1,000": total["comments"] * per_thousand,
        "% of lines over 100 columns": 100 * total["long_lines"] / total["lines"],
        "fmt: skip": total["format_skips"],
        "median module": median(module["lines"] for module in counts),
        "longest module": max(module["lines"] for module in counts),
    }


def _is_truth_value(node: ast.AST) -> bool:
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Name):
        return node.func.id in ("bool", "all", "any")
    is_negation = isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not)
    return is_negation or isinstance(node, ast.Compare)


def _broken_rule(node: ast.AST, conditions: set[ast.expr]) -> str | None:
    if isinstance(node, ast.IfExp):
        if sum(isinstance(inner, ast.IfExp) for inner in ast.walk(node)) > 1:
            return "a nested ternary"
        if node.end_lineno != node.lineno:
            return "a wrapped ternary"
    if isinstance(node, ast.NamedExpr) and node not in conditions:
        return "a walrus that is not a whole condition"
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Mult):
        operands = (node.left, node.right)
        if any(map(_is_truth_value, operands)):
            return "a multiplication by a truth value"
    return None


def offences(module: Path) -> Iterator[str]:
    if module.name == FROZEN:
        return
    nodes = list(ast.walk(ast.parse(module.read_text())))
    conditions = {node.test for node in nodes if isinstance(node, ast.If | ast.While)}
    for node in nodes:
        if rule := _broken_rule(node, conditions):
            yield f"{module}:{getattr(node, 'lineno', 0)}: {rule}"


def _installed(package: str) -> Path | None:
    spec = find_spec(package)
    if not spec or not spec.origin:
        return None
    return Path(spec.origin).parent


def _print_table(folders: dict[str, Path]) -> None:
    columns = [figures(modules_in(folder)) for folder in folders.values()]
    print(f"{'':28}" + "".join(f"{name[-16:]:>17}" for name in folders))
    for row in columns[0]:
        print(f"{row:28}" + "".join(f"{round(column[row], 1):>17,}" for column in columns))


def main() -> None:
    if paths := [Path(argument) for argument in sys.argv[1:]]:
        for path in paths:
            for module in modules_in(path):
                sys.stdout.writelines(f"{offence}\n" for offence in offences(module))
        _print_table({str(path): path for path in paths})
        return
    folders = {name: _installed(name) for name in ("ireebench_async", *PEERS)}
    _print_table({name: folder for name, folder in folders.items() if folder})


if __name__ == "__main__":
    main()
