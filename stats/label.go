package stats

import (
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/cacheon-go/cacheon/stats/internal/readfile"
)

// A label is what a file calls a read.
type label struct {
	arm    Arm  // It is "" if the text names none.
	primed bool // The arm is marked as read again.
	number int  // It is -1 if the label has none.
}

// ParseArm reads an arm's label in any letter case: B, C, baseline or
// candidate, perhaps with primes, quotes or a number after it, as in B′ or B2.
func ParseArm(text string) (Arm, error) {
	if arm := parseLabel(text).arm; arm != "" {
		return arm, nil
	}
	return "", errorf(BadReads, 0, "%.40q is not an arm; want B, C, B′, baseline or candidate", text)
}

func parseLabel(text string) label {
	// A code page's curly quote reads as U+FFFD.
	const primes = "'′″‴’‘”“\"`´ʹʼ‛\ufffd"
	text = strings.TrimLeft(strings.ToLower(strings.TrimSpace(text)), "'")
	name := strings.TrimRight(text, "0123456789")
	number, err := strconv.Atoi(text[len(name):])
	if err != nil {
		number = -1
	}
	name = strings.TrimRight(name, " \u00a0_-#.")
	bare := strings.TrimRight(name, primes)
	for _, suffix := range []string{"prime", "double", "again", "after", "before"} {
		bare = strings.TrimRight(strings.TrimSuffix(bare, suffix), " _-")
	}
	return label{armNamed(bare), bare != name && !strings.HasSuffix(name, "before"), number}
}

func armNamed(word string) Arm {
	switch word {
	case "b", "baseline", "base", "incumbent", "stock":
		return Baseline
	case "c", "candidate", "cand":
		return Candidate
	}
	return ""
}

// armsOf returns the arm of each row: those given, or else those that the labels name.
func armsOf(rows []readfile.Row, given []Arm) ([]Arm, error) {
	if given != nil {
		return given, checkGivenArms(rows, given)
	}
	const fix = "label each read B, C or B′ (sglang: --tag), or give the arms in order, as in --arms B,C,B"
	arms := make([]Arm, len(rows))
	for i, r := range rows {
		switch arms[i] = parseLabel(r.Label).arm; {
		case r.Label == "":
			return nil, errorf(BadFile, r.Line, "nothing says which arm this read measured; %s", fix)
		case arms[i] == "":
			return nil, errorf(BadFile, r.Line, "%.40q is not an arm; remove the row if it is no read, or else %s", r.Label, fix)
		}
	}
	return arms, nil
}

// checkGivenArms refuses arms that go against what the labels say.
func checkGivenArms(rows []readfile.Row, arms []Arm) error {
	if len(arms) != len(rows) {
		return errorf(BadReads, 0, "%d arms were given for the file's %d reads", len(arms), len(rows))
	}
	// One tag on every run says nothing of the arms.
	telling := slices.ContainsFunc(rows, func(r readfile.Row) bool { return r.Label != rows[0].Label })
	first := map[string]int{}
	for i, r := range rows {
		if arms[i] != Baseline && arms[i] != Candidate {
			return errorf(BadReads, 0, "arm %d is %.40q; want baseline or candidate", i+1, string(arms[i]))
		}
		if named := mentionedArm(r.Label); named != "" && named != arms[i] {
			return errorf(BadReads, r.Line, "--arms makes this read the %s, which contradicts its label %.40q; correct one of the two", arms[i], r.Label)
		}
		if j, seen := first[r.Label]; !seen {
			first[r.Label] = i
		} else if telling && r.Label != "" && arms[j] != arms[i] {
			return errorf(BadReads, r.Line, "--arms contradicts the file's labels: it makes %.40q the %s here and the %s on line %d", r.Label, arms[i], arms[j], rows[j].Line)
		}
	}
	return nil
}

// mentionedArm returns the one arm that a label names, as "baseline-monday" does, or "".
func mentionedArm(text string) Arm {
	if arm := parseLabel(text).arm; arm != "" {
		return arm
	}
	words := strings.FieldsFunc(strings.ToLower(text), func(r rune) bool { return !unicode.IsLetter(r) })
	switch b, c := slices.Contains(words, string(Baseline)), slices.Contains(words, string(Candidate)); {
	case b && !c:
		return Baseline
	case c && !b:
		return Candidate
	}
	return ""
}

// putInOrder checks the order of the reads against their labels. It puts a lone
// B before a lone B′, as a sheet sorted by rate needs.
func putInOrder(reads []Read, rows []readfile.Row) error {
	var first, again []int // The baseline's unprimed and primed rows.
	numbered := map[Arm][]int{}
	labels := make([]label, len(rows))
	for i, r := range rows {
		l := parseLabel(r.Label)
		if labels[i] = l; l.arm != "" && l.number >= 0 {
			numbered[l.arm] = append(numbered[l.arm], i)
		}
		if reads[i].Arm == Baseline && l.arm == Baseline && l.primed {
			again = append(again, i)
		} else if reads[i].Arm == Baseline {
			first = append(first, i)
		}
	}
	// C1, C2, C3 counts reads, but C1, C2, C1 names two kernels.
	for _, at := range [][]int{numbered[Baseline], numbered[Candidate]} {
		several := slices.ContainsFunc(at, func(i int) bool { return labels[i].number != labels[at[0]].number })
		for n := 1; several && n < len(at); n++ {
			if i, j := at[n], at[n-1]; labels[i].number <= labels[j].number {
				return errorf(BadReads, rows[i].Line, "%.40q comes after %.40q, so the reads are out of order or the numbers name different kernels; list one comparison in measuring order", rows[i].Label, rows[j].Label)
			}
		}
	}
	switch {
	case len(again) == 0 || len(first) > 0 && first[0] < again[0]:
	case len(first) == 0:
		return errorf(BadReads, rows[again[0]].Line, "there is a B′, but %s is missing", describeRead(Baseline, 0))
	case len(first) == 1 && len(again) == 1:
		reads[first[0]], reads[again[0]] = reads[again[0]], reads[first[0]]
	default:
		return errorf(BadReads, rows[again[0]].Line, "B′ comes before B; list the reads in the order in which they were measured")
	}
	return nil
}
