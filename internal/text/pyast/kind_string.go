package pyast

func (k Kind) String() string  { return kindNames[k] }
func (f Field) String() string { return fieldNames[f] }
func (o Op) String() string    { return opNames[o] }

var kindNames = [...]string{
	"Module", "FunctionDef", "AsyncFunctionDef", "ClassDef", "Return", "Delete", "Assign", "TypeAlias",
	"AugAssign", "AnnAssign", "For", "AsyncFor", "While", "If", "With", "AsyncWith", "Match", "Raise", "Try",
	"TryStar", "Assert", "Import", "ImportFrom", "Global", "Nonlocal", "Expr", "Pass", "Break", "Continue",
	"BoolOp", "NamedExpr", "BinOp", "UnaryOp", "Lambda", "IfExp", "Dict", "Set", "ListComp", "SetComp", "DictComp",
	"GeneratorExp", "Await", "Yield", "YieldFrom", "Compare", "Call", "FormattedValue", "JoinedStr", "Constant",
	"Attribute", "Subscript", "Starred", "Name", "List", "Tuple", "Slice", "MatchValue", "MatchSingleton",
	"MatchSequence", "MatchMapping", "MatchClass", "MatchStar", "MatchAs", "MatchOr", "MatchCase", "Comprehension",
	"ExceptHandler", "Arguments", "Arg", "Keyword", "Alias", "WithItem", "TypeVar", "ParamSpec", "TypeVarTuple",
	"CmpOp", "Ident",
}

var fieldNames = [...]string{
	"", "Annotation", "Args", "Body", "Cause", "Decorators", "Default", "Elts", "FinalBody", "FormatSpec", "Func",
	"Generators", "Handlers", "Index", "Items", "Iter", "Key", "Keywords", "KwArg", "KwOnly", "Left", "Lower",
	"Ops", "OrElse", "Params", "Pattern", "PosOnly", "Returns", "Right", "Step", "Target", "Test", "TypeParams",
	"Upper", "Value", "VarArg",
}

var opNames = [...]string{
	"Load", "Store", "Del", "And", "Or", "Add", "Sub", "Mult", "MatMult", "Div", "Mod", "Pow", "LShift", "RShift",
	"BitOr", "BitXor", "BitAnd", "FloorDiv", "Invert", "Not", "UAdd", "USub", "Eq", "NotEq", "Lt", "LtE", "Gt",
	"GtE", "Is", "IsNot", "In", "NotIn", "None", "True", "False", "Ellipsis", "Int", "Float", "Complex", "Str",
	"Bytes",
}
