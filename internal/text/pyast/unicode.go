package pyast

import (
	_ "embed"
	"strconv"
	"strings"
	"sync"
	"unicode"

	"golang.org/x/text/unicode/runenames"
)

// identifierRune reports whether r has the property XID_Start, if first, or
// XID_Continue. recent means that it gained it in Unicode 15.1, after Python 3.12.
func identifierRune(r rune, first bool) (ok, recent bool) {
	switch {
	case isRecentIdeograph(r):
		return true, true
	case r == 0x200C, r == 0x200D, r == 0x30FB, r == 0xFF65:
		return !first, true
	case r == 0xE33, r == 0xEB3, r == 0xFF9E, r == 0xFF9F: // letters whose NFKC form starts with a mark
		return !first, false
	case r == 0x37A, r == 0x2E2F, r == 0x309B, r == 0x309C, 0xFC5E <= r && r <= 0xFC63, r == 0xFDFA, r == 0xFDFB,
		0xFE70 <= r && r <= 0xFE7E && r%2 == 0: // pattern syntax, or not closed under NFKC
		return false, false
	case r == '_' || unicode.In(r, unicode.L, unicode.Nl, unicode.Other_ID_Start):
		return true, false
	}
	return !first && unicode.In(r, unicode.Mn, unicode.Mc, unicode.Nd, unicode.Pc, unicode.Other_ID_Continue), false
}

func isRecentIdeograph(r rune) bool { return 0x2EBF0 <= r && r <= 0x2EE5D }

//go:embed name_aliases.txt
var nameAliases string

// runesByName is built only for a file that has a \N{...} escape.
var runesByName = sync.OnceValue(func() map[string]rune {
	names := make(map[string]rune, 36000)
	for _, span := range [][2]rune{{0, 0x20000}, {0x2F800, 0x2FB00}, {0xE0000, 0xE0200}} {
		for r := span[0]; r < span[1]; r++ {
			if name := runenames.Name(r); name != "" && name[0] != '<' {
				names[name] = r
			}
		}
	}
	for line := range strings.Lines(nameAliases) {
		code, aliases, _ := strings.Cut(strings.TrimSpace(line), ";")
		if r, err := strconv.ParseUint(code, 16, 21); err == nil {
			for alias := range strings.SplitSeq(aliases, ";") {
				names[alias] = rune(r)
			}
		}
	}
	return names
})

// runeNamed looks up the name in a \N{...} escape.
func runeNamed(name string) (rune, bool) {
	if code, ok := strings.CutPrefix(name, "CJK UNIFIED IDEOGRAPH-"); ok {
		v, err := strconv.ParseUint(code, 16, 21)
		r := rune(v)
		wellFormed := err == nil && (len(code) == 4 || len(code) == 5) && code == strings.ToUpper(code)
		return r, wellFormed && (strings.HasPrefix(runenames.Name(r), "<CJK Ideograph") || isRecentIdeograph(r))
	}
	if syllable, ok := strings.CutPrefix(name, "HANGUL SYLLABLE "); ok {
		return hangulSyllable(syllable)
	}
	r, ok := runesByName()[strings.Map(upperASCII, name)]
	return r, ok
}

func upperASCII(r rune) rune {
	if 'a' <= r && r <= 'z' {
		return r - 'a' + 'A'
	}
	return r
}

// hangulSyllable composes a syllable from the short names of its three parts.
func hangulSyllable(name string) (rune, bool) {
	index := 0
	for _, list := range []string{
		"G,GG,N,D,DD,R,M,B,BB,S,SS,,J,JJ,C,K,T,P,H",
		"A,AE,YA,YAE,EO,E,YEO,YE,O,WA,WAE,OE,YO,U,WEO,WE,WI,YU,EU,YI,I",
		",G,GG,GS,N,NJ,NH,D,L,LG,LM,LB,LS,LT,LP,LH,M,B,BS,S,SS,NG,J,C,K,T,P,H",
	} {
		parts, best := strings.Split(list, ","), -1
		for i, part := range parts {
			if strings.HasPrefix(name, part) && (best < 0 || len(part) > len(parts[best])) {
				best = i
			}
		}
		if best < 0 {
			return 0, false
		}
		index, name = index*len(parts)+best, name[len(parts[best]):]
	}
	return 0xAC00 + rune(index), name == ""
}
