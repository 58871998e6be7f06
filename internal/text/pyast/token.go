package pyast

type token struct {
	kind     tokenKind
	pos, end int32
}

type tokenKind uint8

const (
	tEOF tokenKind = iota
	tError
	tNewline
	tIndent
	tDedent
	tTypeComment

	tName
	tNumber
	tString
	tFStart
	tLParen
	tLBracket
	tLBrace
	tEllipsis
	tNone
	tTrue
	tFalse
	tAwait
	tLambda
	tNot
	tTilde
	tPlus
	tMinus
	tStar // the last that can start an expression

	tSlash
	tDoubleSlash
	tPercent
	tAt
	tLShift
	tRShift
	tAmp
	tCaret
	tPipe
	tDoubleStar
	tAugAssign
	tEq
	tNotEq
	tLess
	tLessEq
	tGreater
	tGreaterEq
	tAssign
	tWalrus
	tArrow
	tBang
	tColon
	tComma
	tDot
	tSemi
	tRParen
	tRBracket
	tRBrace
	tFMiddle
	tFEnd
	tStray // a character with no place in the grammar

	tAnd
	tAs
	tAssert
	tAsync
	tBreak
	tClass
	tContinue
	tDef
	tDel
	tElif
	tElse
	tExcept
	tFinally
	tFor
	tFrom
	tGlobal
	tIf
	tImport
	tIn
	tIs
	tNonlocal
	tOr
	tPass
	tRaise
	tReturn
	tTry
	tWhile
	tWith
	tYield
)

func (k tokenKind) startsExpr() bool { return tName <= k && k <= tStar }

// keywords is a perfect hash table: see [wordKind].
var keywords = [128]struct {
	text string
	kind tokenKind
}{
	10: {"def", tDef}, 12: {"class", tClass}, 18: {"for", tFor}, 21: {"if", tIf},
	27: {"return", tReturn}, 29: {"yield", tYield}, 33: {"global", tGlobal}, 36: {"while", tWhile},
	37: {"try", tTry}, 38: {"and", tAnd}, 41: {"lambda", tLambda}, 42: {"import", tImport},
	43: {"None", tNone}, 45: {"else", tElse}, 47: {"or", tOr}, 53: {"break", tBreak},
	56: {"as", tAs}, 58: {"not", tNot}, 59: {"async", tAsync}, 61: {"elif", tElif},
	63: {"nonlocal", tNonlocal}, 64: {"is", tIs}, 66: {"False", tFalse}, 68: {"continue", tContinue},
	70: {"True", tTrue}, 75: {"pass", tPass}, 76: {"assert", tAssert}, 77: {"in", tIn},
	88: {"from", tFrom}, 90: {"with", tWith}, 92: {"finally", tFinally}, 103: {"await", tAwait},
	106: {"del", tDel}, 110: {"raise", tRaise}, 115: {"except", tExcept},
}

// wordKind returns the keyword that word spells, or tName.
func wordKind(word string) tokenKind {
	if n := len(word); n >= 2 {
		if k := &keywords[(int(word[0])*1+int(word[1])*7+int(word[n-1])*16+n)&127]; k.text == word {
			return k.kind
		}
	}
	return tName
}

// IsKeyword reports whether word is reserved. Soft keywords, such as match, are not.
func IsKeyword(word string) bool { return wordKind(word) != tName }

// operatorAt returns the kind and length of the operator at the start of s,
// which must end in a line break. Brackets, commas and dots are left to the lexer.
func operatorAt(s string) (tokenKind, int) {
	c, n := s[0], 1
	var kind tokenKind
	switch c {
	case '=':
		return either(s[1] == '=', tEq, tAssign)
	case '!':
		return either(s[1] == '=', tNotEq, tBang)
	case ':':
		return either(s[1] == '=', tWalrus, tColon)
	case ';':
		return tSemi, 1
	case '~':
		return tTilde, 1
	case '<':
		if s[1] == '>' {
			return tNotEq, 2
		} else if s[1] != c {
			return either(s[1] == '=', tLessEq, tLess)
		}
		kind, n = tLShift, 2
	case '>':
		if s[1] != c {
			return either(s[1] == '=', tGreaterEq, tGreater)
		}
		kind, n = tRShift, 2
	case '-':
		if s[1] == '>' {
			return tArrow, 2
		}
		kind = tMinus
	case '*':
		kind, n = either(s[1] == c, tDoubleStar, tStar)
	case '/':
		kind, n = either(s[1] == c, tDoubleSlash, tSlash)
	case '+':
		kind = tPlus
	case '%':
		kind = tPercent
	case '@':
		kind = tAt
	case '&':
		kind = tAmp
	case '^':
		kind = tCaret
	case '|':
		kind = tPipe
	default:
		return tStray, 1
	}
	if s[n] == '=' {
		return tAugAssign, n + 1
	}
	return kind, n
}

func either(double bool, two, one tokenKind) (tokenKind, int) {
	if double {
		return two, 2
	}
	return one, 1
}
