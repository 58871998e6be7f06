"""Answer with CPython's view of each source on stdin, for cpython_test.go.

A request is a line with a byte count, then the bytes. A reply is a line with
the line of the error from ast.parse, from ast.parse with type comments and from
compile (0 for none) and a byte count, then the tree in the form that dump gives.
"""

import ast
import struct
import sys
import warnings

FIELDS = {
    "decorator_list": "Decorators", "type_params": "TypeParams", "bases": "Args", "targets": "Target",
    "orelse": "OrElse", "finalbody": "FinalBody", "subject": "Value", "cases": "Items", "exc": "Value",
    "msg": "Value", "names": "Items", "values": "Elts", "operand": "Value", "elt": "Value",
    "format_spec": "FormatSpec", "slice": "Index", "patterns": "Pattern", "cls": "Func", "guard": "Test",
    "ifs": "Test", "type": "Test", "context_expr": "Value", "optional_vars": "Target", "bound": "Annotation",
    "default_value": "Default", "name": "Target",
}  # fmt: skip
KINDS = {"match_case": "MatchCase", "withitem": "WithItem"}
ORDER = {
    ast.FunctionDef: ("decorator_list", "type_params", "args", "returns", "body"),
    ast.AsyncFunctionDef: ("decorator_list", "type_params", "args", "returns", "body"),
    ast.ClassDef: ("decorator_list", "type_params", "bases", "keywords", "body"),
    ast.IfExp: ("body", "test", "orelse"),
}


def part(kind, op="Load", text="", children=()):
    """Make a node that CPython keeps as a plain attribute, without a position."""
    return kind, op, text, children


def constant(v):
    if v is None or v is True or v is False or v is Ellipsis:
        return str(v), ""
    if isinstance(v, int):
        return "Int", str(v) if v < 1 << 64 else hex(v)
    if isinstance(v, float):
        return "Float", struct.pack(">d", v).hex()
    if isinstance(v, complex):
        return "Complex", struct.pack(">d", v.imag).hex()
    return ("Str" if isinstance(v, str) else "Bytes"), v


def children(n):
    t = type(n)
    if t is ast.arguments:
        defaults = [None] * (len(n.posonlyargs) + len(n.args) - len(n.defaults)) + n.defaults + n.kw_defaults
        for arg, default in zip(n.posonlyargs + n.args + n.kwonlyargs, defaults, strict=True):
            arg.default = default
        groups = {"PosOnly": n.posonlyargs, "Args": n.args, "VarArg": [n.vararg], "KwOnly": n.kwonlyargs}
        return [(f, a) for f, args in (groups | {"KwArg": [n.kwarg]}).items() for a in args]
    if t is ast.arg:
        return [("Annotation", n.annotation), ("Default", getattr(n, "default", None))]
    if t is ast.Dict:
        return [c for k, v in zip(n.keys, n.values, strict=True) for c in (("Key", k), ("Value", v))]
    if t is ast.MatchMapping:
        return [c for k, v in zip(n.keys, n.patterns, strict=True) for c in (("Key", k), ("Pattern", v))]
    if t is ast.Compare:
        ops = [("Ops", part("CmpOp", type(op).__name__)) for op in n.ops]
        return [("Left", n.left)] + [c for op, v in zip(ops, n.comparators, strict=True) for c in (op, ("Right", v))]
    if t is ast.MatchClass:
        keywords = [
            part("Keyword", text=k, children=[("Value", v)]) for k, v in zip(n.kwd_attrs, n.kwd_patterns, strict=True)
        ]
        return [("Func", n.cls)] + [("Pattern", p) for p in n.patterns] + [("Keywords", k) for k in keywords]
    if t is ast.Global or t is ast.Nonlocal:
        return [("Items", part("Ident", text=name)) for name in n.names]
    if t is ast.alias:
        return [("Target", n.asname and part("Ident", text=n.asname))]
    out = []
    for name in ORDER.get(t, n._fields):
        value = getattr(n, name)
        if name not in ("ctx", "op") and isinstance(value, (ast.AST, list)):
            field = "Params" if type(value) is ast.arguments else FIELDS.get(name) or name.capitalize()
            out += [(field, v) for v in value] if isinstance(value, list) else [(field, value)]
    return out


def dump(n, field, out):
    flag, span = False, ""
    if type(n) is tuple:
        kind, op, text, kids = n
    else:
        d, kind, kids = n.__dict__, type(n).__name__, children(n)
        kind = KINDS.get(kind) or kind[0].upper() + kind[1:]
        op = type(d.get("op") or d.get("ctx") or ast.Load()).__name__
        text = d.get("id") or d.get("attr") or d.get("arg") or d.get("rest") or d.get("name")
        text = text if isinstance(text, str) else ""
        flag = d.get("simple") or d.get("is_async") or d.get("kind")
        if kind in ("Constant", "MatchSingleton"):
            op, text = constant(n.value)
        elif kind == "ImportFrom":
            text = "." * n.level + (n.module or "")
        elif kind == "FormattedValue" and n.conversion > 0:
            text = chr(n.conversion)
        if "lineno" in d:
            span = f"{n.lineno}:{n.col_offset}-{n.end_lineno}:{n.end_col_offset}"
    if isinstance(text, str):
        text = text.encode("utf-8", "surrogatepass")
    out.append(b"(%s %s\n" % (f"{field} {kind} {op} {int(bool(flag))} {span} {len(text)}".encode(), text))
    for f, child in kids:
        if child is not None:
            dump(child, f, out)
    out.append(b")")


def attempt(f):
    try:
        return f(), 0
    except (SyntaxError, ValueError, MemoryError, RecursionError, SystemError) as e:
        return None, max(getattr(e, "lineno", 0) or 1, 1)


def answer(data):
    text, line = attempt(lambda: data.decode().replace("\r\n", "\n").replace("\r", "\n"))
    if not line:
        tree, line = attempt(lambda: ast.parse(text))
    if line:
        return b"%d 0 0 0\n" % line
    typed = attempt(lambda: ast.parse(text, type_comments=True))[1] if "type:" in text else 0
    compiled = attempt(lambda: compile(text.encode(), "<source>", "exec", dont_inherit=True))[1]
    out = []
    dump(tree, "", out)
    body = b"".join(out)
    return b"0 %d %d %d\n%s" % (typed, compiled, len(body), body)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    sys.setrecursionlimit(30000)
    while size := sys.stdin.buffer.readline():
        sys.stdout.buffer.write(answer(sys.stdin.buffer.read(int(size))))
        sys.stdout.buffer.flush()
