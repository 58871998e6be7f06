package readfile

import (
	"slices"
	"strings"
	"unicode"
)

// The headings of the two columns that matter, most preferred first.
var (
	armHeadings  = []string{"arm", "tag", "role"}
	rateHeadings = []string{"rate", "output throughput", "throughput", "tokens per second", "tokens per s", "tok per s"}
)

// words simplifies a heading or a unit: "Rate (tok/s)" becomes "rate tok per s".
func words(text string) string {
	text = strings.ReplaceAll(strings.ToLower(text), "/", " per ")
	return strings.Join(strings.FieldsFunc(text, func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) }), " ")
}

var (
	timeUnit = pattern(`^(in )?([mnuµμ]?(s|secs?)|(milli|micro|nano)?seconds?|mins?|minutes?|cycles)( |$)|\b(time|latency|duration|lower)\b`)
	perTime  = pattern(`\bper (s|sec|second|hour)$`)
	rateUnit = pattern(`(^| )per (s|sec|second|ms|min|minute)$|^(in )?((output )?(tok|token|tokens|req|it) (s|sec)|[tqr]ps|hz|[gt]flops)$`)
)

// unitFault says what is wrong with a rate in the unit, or is "". A time would
// turn the verdict upside down, so a unit must be known to be work per time.
func unitFault(unit string) string {
	switch unit = words(unit); {
	case timeUnit().MatchString(unit):
		return "is a time, for which lower is better; give work per second, such as 1000 divided by the milliseconds"
	case unit != "" && !rateUnit().MatchString(unit):
		return "has a unit that is not known to be work per second; if higher is better, leave the unit out"
	}
	return ""
}

// columns finds the arm and the rate among simplified headings. Each is -1 if absent.
// A rate in another unit is chosen last, for [checkRateHeading] to refuse.
func (o Options) columns(names []string, line int) (arm, rate int, err error) {
	arm, err = column(names, line, armHeadings, func(unit string) bool { return unit == "" })
	isCost := func(unit string) bool { return o.Costs && !perTime().MatchString(unit) }
	if rate = -1; err == nil {
		rate, err = column(names, line, []string{"cost"}, isCost)
	}
	if err == nil && rate < 0 {
		rate, err = column(names, line, rateHeadings, func(unit string) bool { return unitFault(unit) == "" })
	}
	if err == nil && rate < 0 { // Seconds come after a rate, which allows for windows of unequal work.
		rate, err = column(names, line, []string{"seconds"}, isCost)
	}
	if err == nil && rate < 0 {
		rate, err = column(names, line, rateHeadings, func(string) bool { return true })
	}
	return arm, rate, err
}

// measureOf says what the column that [Options.columns] chose holds.
func measureOf(name string) Measure {
	switch {
	case name == "seconds":
		return Seconds
	case strings.HasPrefix(name, "cost"), strings.HasPrefix(name, "seconds"):
		return Cost
	}
	return Rate
}

// column finds the one column that has the first of the headings, followed by an acceptable unit.
func column(names []string, line int, headings []string, accept func(unit string) bool) (int, error) {
	for _, heading := range headings {
		named := func(name string) bool {
			unit, ok := strings.CutPrefix(name, heading)
			return ok && (unit == "" || unit[0] == ' ') && accept(unit)
		}
		if i := slices.IndexFunc(names, named); i >= 0 && slices.ContainsFunc(names[i+1:], named) {
			return -1, errorf(line, "two columns are named %s; keep one", heading)
		} else if i >= 0 {
			return i, nil
		}
	}
	return -1, nil
}

// checkRateHeading refuses a column of rates whose heading gives another unit.
func checkRateHeading(heading string, line int) error {
	for _, name := range rateHeadings {
		if unit, ok := strings.CutPrefix(words(heading), name); ok {
			if fault := unitFault(unit); fault != "" {
				return errorf(line, "the column %.40q %s", heading, fault)
			}
			break
		}
	}
	return nil
}
