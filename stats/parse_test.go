package stats_test

import (
	"bytes"
	"encoding/json"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/cacheon-go/cacheon/stats"
	"golang.org/x/text/encoding/unicode"
)

const clean = "b1480.25 c1528.5 b1484"

func utf16(s string) string {
	out, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(s)
	return out
}

func sglang(tag string, rate float64, completed int) string {
	return fmt.Sprintf(`{"tag": %s, "backend": "sglang", "request_rate": Infinity, "max_concurrency": null, "server_info": {"note": "a \"NaN\""}, `+
		`"completed": %d, "input_throughput": 9.5, "output_throughput": %v, "std_itl_ms": NaN}`+"\n", tag, completed, rate)
}

// want is the reads, or part of the error.
var files = []struct {
	name, text string
	opts       stats.ParseOptions
	want       string
}{
	{name: "plain", text: "arm,rate\nB,1480.25\nC,1528.5\nB',1484\n", want: clean},
	{name: "German Excel", text: "\ufeffsep=;\r\nMessung vom 3.8.;;\r\n;;\r\nArm;Rate (tok/s);\r\nb;1.480,25;\r\n\r\nc;1.528,5;\r\nb′;1.484;\r\n;;\r\n", want: clean},
	{name: "French", text: "ARM;RATE\nBaseline;1\u202f480,25\nCandidate;1\u00a0528,5\nBASELINE;1 484", want: clean},
	{name: "Swiss in Windows-1252", text: "arm;rate\nB;1'480.25\nC;1\x92528.5\nB\x92;1'484\n", want: clean},
	{name: "quoted grouping", text: "rate,arm\n\"1,480.25\",B\n\"1,528.50\",C\n\"1,484\",B’\n", want: clean},
	{name: "quoted decimal commas", text: "arm,rate\nB,\"1480,25\"\nC,\"1528,5\"\nB_prime,1484\n", want: clean},
	{name: "UTF-16 with tabs", text: utf16("arm\trate\r\nB\t1480.25\r\nC\t1528.5\r\nB′\t1484\r\n"), want: clean},
	{name: "no header", text: "B,1480.25\rC,1.5285e3\rB2,1484 tok/s\r", want: clean},
	{name: "Markdown", text: "```\n| arm | rate |\n|---|---:|\n| B | 1480.25 |\n| C | 1528.5 |\n| B' | 1484 |\n```\n", want: clean},
	{name: "two files joined", text: "arm,rate\nB,1480.25\nC,1528.5\n\ufeffarm,rate\n# C,1\nB,1484\n", want: clean},
	{name: "a first cell with #", text: "#,arm,rate\n#1,B,1480.25\n#N/A,C,1528.5\n3,B,1484\n", want: clean},
	{name: "sorted by rate", text: "arm,rate\nB′,1484\nC,1528.5\nB,1480.25\n", want: clean},
	{name: "grouping beside a small rate", text: "arm,rate\nB,998\nC,\"1,031\"\n", want: "b998 c1031"},
	{name: "three decimals", text: "arm,rate\nB,1.480\nC,2\n", want: "b1.48 c2"},
	{name: "the mark given", text: "arm;rate\nB;998\nC;1.031\n", opts: stats.ParseOptions{Decimal: ','}, want: "b998 c1031"},
	{name: "the arms given", text: "rate\n1\n2\n", opts: stats.ParseOptions{Arms: []stats.Arm{stats.Candidate, stats.Baseline}}, want: "c1 b2"},
	{name: "sglang", text: sglang(`"baseline"`, 1480.25, 64) + "\n" + sglang(`"C"`, 1528.5, 64) + sglang(`"B\u2032"`, 1484, 64), want: clean},
	{name: "a JSON array", text: "[\n {\"arm\": \"B\", \"rate\": 1480.25},\n {\"Arm\": \"c\", \"rate\": \"1528.5\"},\n {\"arm\": \"B\", \"rate\": 1484}\n]\n", want: clean},
	{name: "windows", text: `{"arm": "B", "windows": [[8, 2.0], {"tokens": 8, "seconds": 4}]}`, want: "b0[{8 2} {8 4}]"},

	{name: "either mark", text: "arm;rate\nB;998\nC;1.031\n", want: `line 3: "1.031" may be 1.031 or 1031`},
	{name: "both marks", text: "arm;rate\nB;1,480\nC;1.528\n", want: `line 2: "1,480" may be 1480 or 1.48`},
	{name: "unquoted decimal comma", text: "arm,rate\nB,1480\nC,1528,5\n", want: `line 3: the row has more cells than columns, so "1528,5"`},
	{name: "the same before a note", text: "arm,rate,note\nB,1480,25,first\n", want: "line 2: the row has more cells"},
	{name: "an open quote", text: "arm,rate,note\nB,1,\"oops\nC,2,\nB,1,\n", want: "line 2: a quotation mark opens here"},
	{name: "two rate columns", text: "\narm,rate,Rate\nB,1,2\n", want: "line 2: two columns are named rate"},
	{name: "times, not rates", text: "arm,seconds\nB,1\nC,2\n", want: "line 1: no header names the columns arm and rate"},
	{name: "an empty cell", text: "arm,rate\nB,1\nC,2\nB′,\n", want: "line 4: the rate of B′ (baseline read 2) is missing"},
	{name: "a bad grouping", text: "arm;rate\nB;1.48.0\n", want: `line 2: the rate of B (baseline read 1) is "1.48.0", which is not a number`},
	{name: "a total", text: "arm,rate\nB,1\nTotal,1\n", want: `line 3: "Total" is not an arm`},
	{name: "no B", text: "arm,rate\nC,1\nB′,1\n", want: "line 3: there is a B′, but B (baseline read 1) is missing"},
	{name: "untagged", text: sglang("null", 1, 64), want: "line 1: nothing says which arm"},
	{name: "lost requests", text: sglang(`"B"`, 1, 64) + sglang(`"C"`, 2, 60), want: `line 2: the runs are not of one workload: completed is "60" here and "64" on line 1`},
	{name: "a cut line", text: sglang(`"B"`, 1, 64) + `{"tag": "C", "outp`, want: "line 2: the line is cut off"},
	{name: "no rate key", text: `{"arm": "C"}`, want: "line 1: the rate of C (candidate read 1) is missing"},
	{name: "a stray bracket", text: `{"arm": "C", "rate": 1}}{"arm": "B"}`, want: "brackets do not match"},
	{name: "a short window", text: `{"arm": "C", "windows": [[1]]}`, want: "a window is [tokens, seconds]"},
	{name: "a workbook", text: "PK\x03\x04", want: "save the sheet as CSV"},
}

func TestParseReads(t *testing.T) {
	for _, f := range files {
		reads, err := stats.ParseReads(strings.NewReader(f.text), f.opts)
		var got []string
		for _, r := range reads {
			got = append(got, strings.TrimSuffix(fmt.Sprintf("%.1s%v%v", r.Arm, r.Rate, r.Windows), "[]"))
		}
		if err != nil && (class(err) == "" || !strings.Contains(err.Error(), f.want)) || err == nil && strings.Join(got, " ") != f.want {
			t.Errorf("%s: got %v, %v; want %s", f.name, got, err, f.want)
		}
	}
}

func TestParseRates(t *testing.T) {
	for list, want := range map[string]string{
		"100,100.4":     "[100 100.4] <nil>",
		" 100, 100.4 ":  "[100 100.4] <nil>",
		"100 100.4":     "[100 100.4] <nil>",
		"100 101":       "[100 101] <nil>",
		"1.480,1.484":   "[1.48 1.484] <nil>",
		"100;100,4":     "[100 100.4] <nil>",
		"100,,101":      "[] the rate of B′ (baseline read 2) is missing",
		"fast":          `[] the rate of B (baseline read 1) is "fast", which is not a number`,
		"1,480.5,1,484": `[1 480.5 1 484] <nil>`, // Judge warns that these are far apart
	} {
		if got := fmt.Sprintln(stats.ParseRates(stats.Baseline, list)); got != want+"\n" {
			t.Errorf("%q gave %s", list, got)
		}
	}
}

func TestTooManyReads(t *testing.T) {
	_, err := stats.ParseReads(strings.NewReader(strings.Repeat("B,1\n", 100_001)), stats.ParseOptions{})
	if err == nil || !strings.Contains(err.Error(), "limit of 100000 reads") {
		t.Error(err)
	}
}

// svgText checks that the plot is well formed and returns its text.
func svgText(t *testing.T, svg []byte) string {
	t.Helper()
	var text string
	for dec := xml.NewDecoder(bytes.NewReader(svg)); ; {
		token, err := dec.Token()
		if err == io.EOF {
			return text
		} else if err != nil {
			t.Fatal(err)
		}
		if data, ok := token.(xml.CharData); ok {
			text += string(data) + "\n"
		}
	}
}

func TestSVG(t *testing.T) {
	v, _ := stats.Judge(stats.V8, stats.Bracket{Baseline: []float64{100, 104}, Candidate: []float64{102}}.Reads(), stats.Policy{})
	v.Explanation = "<script>alert(1)</script>\x00"
	var svg bytes.Buffer
	if err := v.WriteSVG(&svg); err != nil {
		t.Fatal(err)
	}
	text := svgText(t, svg.Bytes())
	for _, want := range []string{"PASS under v8", "<script>alert(1)</script>", "bar 100.5", "B′: 104", "discarded"} {
		if !strings.Contains(text, want) {
			t.Errorf("the plot's text lacks %q", want)
		}
	}
}

func FuzzParseReads(f *testing.F) {
	for _, file := range files {
		f.Add(file.text)
	}
	f.Add(strings.Repeat("B,1e300\nC,1e-300\nB,3\nC,4\n", 4))
	f.Fuzz(func(t *testing.T, text string) {
		reads, err := stats.ParseReads(strings.NewReader(text), stats.ParseOptions{})
		if err != nil && class(err) == "" {
			t.Fatalf("untyped error %v", err)
		}
		for _, s := range []stats.Schedule{stats.Bracketed, stats.V7, stats.Sequential} {
			v, err := stats.Judge(s, reads, stats.Policy{})
			if err != nil {
				continue
			}
			if _, err := json.Marshal(v); err != nil {
				t.Fatal(err)
			}
			if svg := new(bytes.Buffer); v.WriteSVG(svg) == nil && strings.Contains(svgText(t, svg.Bytes()), "NaN") {
				t.Fatalf("NaN in the plot:\n%s", svg)
			}
		}
	})
}

func FuzzParseRates(f *testing.F) {
	f.Add("100,100.4")
	f.Add("1.000,5; 1e3;")
	f.Fuzz(func(t *testing.T, list string) {
		if _, err := stats.ParseRates(stats.Baseline, list); err != nil {
			if _, ok := errors.AsType[*stats.Error](err); !ok {
				t.Errorf("the error is a %T", err)
			}
		}
	})
}
