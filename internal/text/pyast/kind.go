package pyast

// A Kind is a class of CPython's ast module. Children come in the order listed;
// "?" marks an optional field and "*" a repeated one.
type Kind uint8

// Statements.
const (
	Module           Kind = iota // Body*
	FunctionDef                  // Text; Decorators*, TypeParams*, Params, Returns?, Body*
	AsyncFunctionDef             // as FunctionDef
	ClassDef                     // Text; Decorators*, TypeParams*, Args* (the bases), Keywords*, Body*
	Return                       // Value?
	Delete                       // Target*
	Assign                       // Target*, Value
	TypeAlias                    // Target, TypeParams*, Value
	AugAssign                    // Op; Target, Value
	AnnAssign                    // Flag: the target is a name without brackets; Target, Annotation, Value?
	For                          // Target, Iter, Body*, OrElse*
	AsyncFor                     // as For
	While                        // Test, Body*, OrElse*
	If                           // Test, Body*, OrElse*
	With                         // Items* (WithItem), Body*
	AsyncWith                    // as With
	Match                        // Value, Items* (MatchCase)
	Raise                        // Value?, Cause?
	Try                          // Body*, Handlers*, OrElse*, FinalBody*
	TryStar                      // as Try
	Assert                       // Test, Value? (the message)
	Import                       // Items* (Alias)
	ImportFrom                   // Text: dots and module, as "..a.b"; Items* (Alias)
	Global                       // Items* (Ident)
	Nonlocal                     // Items* (Ident)
	Expr                         // Value
	Pass
	Break
	Continue
)

// Expressions. Name, Attribute, Subscript, Starred, List and Tuple have the Op Load, Store or Del.
const (
	BoolOp         Kind = iota + Continue + 1 // Op; Elts*
	NamedExpr                                 // Target, Value
	BinOp                                     // Op; Left, Right
	UnaryOp                                   // Op; Value
	Lambda                                    // Params, Body
	IfExp                                     // Body, Test, OrElse
	Dict                                      // Key? and Value by turns; a Value with no Key before it is "**value"
	Set                                       // Elts*
	ListComp                                  // Value, Generators*
	SetComp                                   // Value, Generators*
	DictComp                                  // Key, Value, Generators*
	GeneratorExp                              // Value, Generators*
	Await                                     // Value
	Yield                                     // Value?
	YieldFrom                                 // Value
	Compare                                   // Left, then Ops (CmpOp) and Right by turns
	Call                                      // Func, Args*, Keywords*
	FormattedValue                            // Text: "", "s", "r" or "a"; Value, FormatSpec?
	JoinedStr                                 // Elts*
	Constant                                  // Op: its type; Text: its value; Flag: it has the prefix u
	Attribute                                 // Text; Value
	Subscript                                 // Value, Index
	Starred                                   // Value
	Name                                      // Text
	List                                      // Elts*
	Tuple                                     // Elts*
	Slice                                     // Lower?, Upper?, Step?
)

// Patterns and parts.
const (
	MatchValue     Kind = iota + Slice + 1 // Value
	MatchSingleton                         // Op: None, True or False
	MatchSequence                          // Pattern*
	MatchMapping                           // Text: the name after "**"; Key and Pattern by turns
	MatchClass                             // Func (the class), Pattern*, Keywords* (Keyword holding a pattern)
	MatchStar                              // Text, "" for "_"
	MatchAs                                // Text, "" for "_"; Pattern?
	MatchOr                                // Pattern*
	MatchCase                              // Pattern, Test? (the guard), Body*
	Comprehension                          // Flag: async; Target, Iter, Test*
	ExceptHandler                          // Text: the name after "as"; Test? (the type), Body*
	Arguments                              // Arg nodes in PosOnly*, Args*, VarArg?, KwOnly*, KwArg?
	Arg                                    // Text; Annotation?, Default?
	Keyword                                // Text, "" for "**value"; Value
	Alias                                  // Text: dotted name or "*"; Target? (Ident, the name after "as")
	WithItem                               // Value, Target?
	TypeVar                                // Text; Annotation? (the bound), Default?
	ParamSpec                              // Text; Default?
	TypeVarTuple                           // Text; Default?
	CmpOp                                  // Op
	Ident                                  // Text
)

// IsStmt reports whether k is a statement.
func (k Kind) IsStmt() bool { return k > Module && k <= Continue }

// IsExpr reports whether k is an expression.
func (k Kind) IsExpr() bool { return k >= BoolOp && k <= Slice }

// A Field is the part that a node plays in its parent.
type Field uint8

// The fields. The root has none.
const (
	_ Field = iota
	Annotation
	Args
	Body
	Cause
	Decorators
	Default
	Elts
	FinalBody
	FormatSpec
	Func
	Generators
	Handlers
	Index
	Items
	Iter
	Key
	Keywords
	KwArg
	KwOnly
	Left
	Lower
	Ops
	OrElse
	Params
	Pattern
	PosOnly
	Returns
	Right
	Step
	Target
	Test
	TypeParams
	Upper
	Value
	VarArg
)

// An Op is an operator, the context of a name, or the type of a constant.
type Op uint8

// Contexts and operators.
const (
	Load Op = iota
	Store
	Del
	And
	Or
	Add
	Sub
	Mult
	MatMult
	Div
	Mod
	Pow
	LShift
	RShift
	BitOr
	BitXor
	BitAnd
	FloorDiv
	Invert
	Not
	UAdd
	USub
	Eq
	NotEq
	Lt
	LtE
	Gt
	GtE
	Is
	IsNot
	In
	NotIn
)

// Types of constant. Equal values have equal Text, however they were spelt.
const (
	None Op = iota + NotIn + 1
	True
	False
	Ellipsis
	Int     // decimal if it fits 64 bits, else "0x" and lower-case digits
	Float   // as strconv.FormatFloat(v, 'g', -1, 64) gives it
	Complex // the imaginary part, as for Float
	Str     // UTF-8; a lone surrogate takes three bytes
	Bytes
)
