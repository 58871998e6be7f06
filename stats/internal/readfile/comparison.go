package readfile

import (
	"slices"
	"strconv"
	"strings"
)

// Columns are told apart by their simplified headings.
var (
	// A workload column must hold one value throughout. The first three lines are
	// the keys that SGLang 0.5.21 logs in benchmark/serving.py, one_batch_server.py
	// and offline_throughput.py.
	workloadHeading = pattern(`^(backend|dataset name|request rate|max concurrency|sharegpt output len|random (input len|output len|range ratio)` +
		`|completed|total (input|input text|input vision|output) tokens|model path|[tdp]p size` +
		`|batch size|input len|output len|successful requests` +
		`|workload|dataset|model|slot|target|shape|batch|seq len|num tokens|units?|gpu( name| model| type)?)$`)
	// A subject column may differ between the arms, but not within one.
	subjectHeading = pattern(`^(kernel|op|bundle|variant|candidate|implementation|impl|experiment|benchmark|config|version|commit|dtype)( name| id| hash)?$`)
	// A lane, such as 0 or cuda:1, says which of a machine's GPUs ran an arm.
	lane = pattern(`^(?i:cuda:|gpu)?\d\d?([-,]\d\d?)*$`)
	// An order column counts or dates the reads.
	orderHeading = pattern(`^(run|round|rep|repeat|repetition|trial|pair|iter|iteration|seed|date|day|time|timestamp)( id| no| number)?$`)
)

const (
	seemsMixed   = "the file seems to hold more than one comparison: "
	removeColumn = "; give each its own file, or remove the column if they belong together"
)

// A sighting is the first row of a column, or of an arm in it.
type sighting struct {
	value string
	line  int
}

// CheckOneComparison refuses rows that do not compare one candidate with one
// baseline on one workload. arms gives the arm of each row.
func CheckOneComparison[Arm comparable](rows []Row, arms []Arm) error {
	type key struct {
		name string
		arm  Arm
	}
	var everyArm Arm
	first := map[key]sighting{}
	columns := map[string][]string{} // The values of each column that may name a comparison.
	kinds := map[string]columnKind{}
	var order []string
	for i, row := range rows {
		for _, f := range row.fields {
			kind, known := kinds[f.name]
			if !known {
				kind = kindOf(f.name)
				kinds[f.name], order = kind, append(order, f.name)
			}
			if (f.name == "unit" || f.name == "units") && unitFault(f.value) != "" {
				return errorf(row.Line, "a rate in %.40q %s", f.value, unitFault(f.value))
			}
			k := key{f.name, everyArm}
			switch {
			case kind == ordering, f.name == "gpu" && lane().MatchString(f.value):
				continue
			case kind == unknown:
				columns[f.name] = append(columns[f.name], f.value)
				continue
			case kind == subject:
				k.arm = arms[i]
			}
			if seen, ok := first[k]; !ok {
				first[k] = sighting{f.value, row.Line}
			} else if !sameValue(f.value, seen.value) && kind == workload {
				return errorf(row.Line, "the runs are not of one workload: %s is %.40q here and %.40q on line %d; keep only runs that can be compared", asKey(f.name), f.value, seen.value, seen.line)
			} else if !sameValue(f.value, seen.value) {
				return errorf(row.Line, "the file holds more than one comparison: %s is %.40q here and %.40q on line %d, in the same arm; give each its own file, or use --group-by", asKey(f.name), f.value, seen.value, seen.line)
			}
		}
	}

	// SGLang logs dozens of measurements, and a few may agree by chance.
	_, isLog := kinds["total output tokens"]
	for _, name := range order {
		values := columns[name]
		if len(values) < len(rows) {
			continue
		}
		numeric := readNumber(values[0]).valid()
		if isLog && numeric {
			continue
		}
		if i, j := secondName(values, arms); i > 0 && !numeric {
			return errorf(rows[i].Line, seemsMixed+"%.40s is %.40q here and %.40q on line %d, in the same arm"+removeColumn,
				asKey(name), values[i], values[j], rows[j].Line)
		}
		if i := split(values, arms); i > 0 {
			return errorf(rows[i].Line, seemsMixed+"%.40s is %.40q here and %.40q on line %d, and each has reads of both arms"+removeColumn,
				asKey(name), values[i], values[0], rows[0].Line)
		}
	}
	sections := make([]int, len(rows))
	for i, row := range rows {
		sections[i] = row.section
	}
	if i := split(sections, arms); i > 0 {
		return errorf(rows[i].Line, seemsMixed+"a header or a comment starts a second table of both arms here; give each its own file, or remove that line if they belong together")
	}
	return nil
}

type columnKind int

const (
	unknown columnKind = iota
	workload
	subject
	ordering
)

func kindOf(name string) columnKind {
	switch {
	case workloadHeading().MatchString(name):
		return workload
	case subjectHeading().MatchString(name):
		return subject
	case orderHeading().MatchString(name):
		return ordering
	}
	return unknown
}

// secondName returns two rows of one arm with different values, if the values
// look like the names of kernels: some repeat, and none is in both arms.
// Otherwise it returns 0, 0.
func secondName[Arm comparable](values []string, arms []Arm) (later, earlier int) {
	armOf, first := map[string]Arm{}, map[Arm]int{}
	for i, v := range values {
		if arm, ok := armOf[v]; ok && arm != arms[i] {
			return 0, 0
		}
		armOf[v] = arms[i]
		if j, ok := first[arms[i]]; !ok {
			first[arms[i]] = i
		} else if later == 0 && v != values[j] {
			later, earlier = i, j
		}
	}
	if len(armOf) == len(values) {
		return 0, 0
	}
	return later, earlier
}

// split returns the first row of a second group if each value has rows of both
// arms. Otherwise it returns -1.
func split[V, Arm comparable](values []V, arms []Arm) int {
	first, mixed := map[V]Arm{}, map[V]bool{}
	for i, v := range values {
		if arm, ok := first[v]; !ok {
			first[v] = arms[i]
		} else if arm != arms[i] {
			mixed[v] = true
		}
	}
	if len(mixed) < len(first) {
		return -1
	}
	return slices.IndexFunc(values, func(v V) bool { return v != values[0] })
}

// sameValue lets 64 equal 64.0.
func sameValue(a, b string) bool {
	x, errA := strconv.ParseFloat(a, 64)
	y, errB := strconv.ParseFloat(b, 64)
	return strings.EqualFold(a, b) || errA == nil && errB == nil && x == y
}

// asKey spells a simplified heading as SGLang spells its keys.
func asKey(name string) string { return strings.ReplaceAll(name, " ", "_") }
