package stats_test

import (
	"bytes"
	"encoding/json"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"reflect"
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

func arms(letters string) (opts stats.ParseOptions) {
	for _, letter := range letters {
		arm, _ := stats.ParseArm(string(letter))
		opts.Arms = append(opts.Arms, arm)
	}
	return opts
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
	{name: "pasted JSON", text: "```json\n// Monday\n{\"arm\": \"B\", \"rate\": 1}\n```\n", want: "b1"},
	{name: "full-width digits", text: "arm,rate\nB,１４８０．２５\n", want: "b1480.25"},
	{name: "a title beside the arms given", text: "Throughput test\narm,rate (tok/s),rate std\nB,1.5,0.1\n", opts: arms("B"), want: "b1.5"},
	{name: "windows", text: `{"arm": "B", "windows": [[8, 2.0], {"tokens": 8, "seconds": 4}]}`, want: "b0[{8 2} {8 4}]"},

	{name: "either mark", text: "arm;rate\nB;998\nC;1.031\n", want: `line 3: "1.031" may be 1.031 or 1031`},
	{name: "both marks", text: "arm;rate\nB;1,480\nC;1.528\n", want: `line 2: "1,480" may be 1480 or 1.48`},
	{name: "unquoted decimal comma", text: "arm,rate\nB,1480\nC,1528,5\n", want: `line 3: "1528,5" may be one number cut in two`},
	{name: "the same before a note", text: "arm,rate,note\nB,1480,25,first\n", want: `line 2: "1480,25" may be one number`},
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
	{name: "a workbook", text: "PK\x03\x04\x14\x00", want: "save the sheet as CSV"},

	// Times in place of rates.
	{name: "a unit of rate", text: "arm,Throughput [requests/s]\nB,1\nC,2\n", want: "b1 c2"},
	{name: "a time beside the rate", text: "arm,rate (ms),rate\nB,9,1\nC,8,2\n", want: "b1 c2"},
	{name: "milliseconds", text: "arm,rate (ms)\nB,10\nC,12\nB',10\n", want: `line 1: the column "rate (ms)" is a time`},
	{name: "microseconds", text: "arm;Rate [µs]\nB;10\n", want: "is a time"},
	{name: "seconds a token", text: "arm,rate_s/token\nB,10\n", want: "is a time"},
	{name: "an unknown unit", text: "arm,rate (J/token)\nB,10\n", want: "not known to be work per second"},
	{name: "a column of units", text: "arm,rate,unit\nB,10.5,ms\nC,12.5,ms\n", want: `line 2: a rate in "ms" is a time`},
	{name: "two units", text: "arm,rate,unit\nB,10.5,tok/s\nC,700.5,tok/min\n", want: `unit is "tok/min" here`},
	{name: "a time in a cell", text: "arm,rate\nB,10 ms\n", want: `"10 ms", which is a time`},
	{name: "a time in JSON", text: `{"arm": "B", "rate_ms": 10}`, want: `the column "rate_ms" is a time`},
	{name: "a unit in JSON", text: `{"arm": "B", "rate": 10, "unit": "ms"}`, want: "is a time"},

	// A comma in a rate.
	{name: "a count after the rate", text: "arm,rate,run\nB,100,1\nC,103,2\n", want: "b100 c103"},
	{name: "a setting after the rate", text: "arm,rate,batch\nB,100,128\nC,103,128\n", want: "b100 c103"},
	{name: "watts after the rate", text: "arm,rate,watts\nB,100,350\nC,103.5,362\n", want: "b100 c103.5"},
	{name: "a decimal comma in a lone column", text: "rate\n1480,25\n1528,5\n", opts: arms("BC"), want: "b1480.25 c1528.5"},
	{name: "thousands before a note", text: "arm,rate,note\nB,1,480.2\nC,1,528.5\n", want: `line 2: "1,480.2" may be one number`},
	{name: "thousands before a number", text: "arm,rate,watts\nB,1,480\nC,1,528\n", want: `line 2: "1,480" may be one number`},
	{name: "thousands in one row", text: "arm,rate,run\nB,998,1\nC,1,031\n", want: `line 3: "1,031" may be one number`},
	{name: "decimals before a note", text: "arm,rate,note\nB,100,4\nC,103,1\n", want: `line 2: "100,4" may be one number`},
	{name: "both marks before a note", text: "arm,rate,note\nB,1.480,25\nC,998\n", want: "line 2"},
	{name: "a grouping point among commas", text: "arm,rate\nB,1.031\nC,998\n", want: `"1.031" may be 1.031 or 1031`},

	// Arms that were given.
	{name: "arms that agree", text: "arm,rate\nB',1484\nC,1528.5\nB,1480.25\n", opts: arms("BCB"), want: clean},
	{name: "arms for other labels", text: "tag,rate\nold,1\nnew,2\nold,3\n", opts: arms("BCB"), want: "b1 c2 b3"},
	{name: "arms for one tag", text: "tag,rate\nmonday,1\nmonday,2\n", opts: arms("BC"), want: "b1 c2"},
	{name: "arms against labels", text: "arm,rate\nB,1\nC,2\n", opts: arms("CB"), want: `line 2: --arms makes this read the candidate, which contradicts its label "B"`},
	{name: "arms against tags", text: sglang(`"run-baseline-1"`, 1, 64), opts: arms("C"), want: "contradicts its label"},
	{name: "arms that split a label", text: "tag,rate\nold,1\nnew,2\nold,3\n", opts: arms("BBC"), want: `it makes "old" the candidate here and the baseline on line 2`},

	// More than one comparison.
	{name: "a kernel for each arm", text: "kernel,arm,rate\nstock,B,1\nmine,C,2\nstock,B,3\n", want: "b1 c2 b3"},
	{name: "rounds", text: "round,arm,rate\n1,B,1\n1,C,2\n2,B,3\n2,C,4\n", want: "b1 c2 b3 c4"},
	{name: "two kernels", text: "kernel,arm,rate\nsilu,B,1\nsilu,C,2\nnorm,B,3\nnorm,C,4\n", want: `line 4: the file holds more than one comparison: kernel is "norm" here and "silu" on line 2`},
	{name: "two candidates", text: "Kernel name,arm,rate\nstock,B,1\nv1,C,2\nv2,C,3\n", want: "line 4: the file holds more than one comparison"},
	{name: "two kernels under any heading", text: "arm,rate,what\nB,1,silu\nB,3,norm\nC,2,silu\nC,4,norm\n", want: `line 3: the file seems to hold more than one comparison: what is "norm"`},
	{name: "two kernels under no heading", text: "B,1,silu\nC,2,silu\nB,3,norm\nC,4,norm\n", want: `column_3 is "norm"`},
	{name: "two kernels in JSON", text: `{"arm": "C", "rate": 1, "kernel": "a"} {"arm": "C", "rate": 2, "kernel": "b"}`, want: "more than one comparison"},
	{name: "a note on each read", text: "arm,rate,note\nB,1,cold\nC,2,new\nB,3,warm\n", want: "b1 c2 b3"},
	{name: "a lane for each arm", text: "gpu,arm,rate\n0,B,1\n1,C,2\n", want: "b1 c2"},
	{name: "a GPU model for each arm", text: "gpu,arm,rate\nH100,B,1\nH200,C,2\n", want: `gpu is "H200" here`},
	{name: "two candidates under any heading", text: "arm,rate,what\nB,1,stock\nC,2,v1\nC,3,v2\nB,1,stock\n", want: `line 4: the file seems to hold more than one comparison: what is "v2" here and "v1" on line 3`},
	{name: "two tables", text: "arm,rate\nB,1\nC,2\narm,rate\nB,3\nC,4\n", want: "line 5: the file seems to hold more than one comparison"},
	{name: "two titled tables", text: "# silu\nB,1\nC,2\n# norm\nB,3\nC,4\n", want: "line 5: the file seems to hold more than one comparison"},
	{name: "numbered candidates", text: "B,1\nC1,2\nC2,3\nB,1\nC1,2\n", want: `line 5: "C1" comes after "C2"`},
	{name: "a shape for each arm", text: "arm,shape,rate\nB,8x64,1\nC,1x64,2\n", want: "not of one workload: shape"},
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

// Each key is one that SGLang 0.5.21 logs.
func TestRunsOfDifferentWorkloadsAreRefused(t *testing.T) {
	parse := func(first, second string) error {
		_, err := stats.ParseReads(strings.NewReader(fmt.Sprintf(`{"tag": "B", "output_throughput": 100, %s}
			{"tag": "C", "output_throughput": 120, %s}`, first, second)), stats.ParseOptions{})
		return err
	}
	for key := range strings.FieldsSeq(`backend dataset_name request_rate max_concurrency sharegpt_output_len random_input_len random_output_len
		random_range_ratio completed total_input_tokens total_input_text_tokens total_input_vision_tokens total_output_tokens
		batch_size input_len output_len successful_requests`) {
		for _, other := range []string{"2", "null"} {
			if err := parse(`"`+key+`": 1`, `"`+key+`": `+other); err == nil || !strings.Contains(err.Error(), "one workload: "+key+" is") {
				t.Errorf("%s of 1 and %s: %v", key, other, err)
			}
		}
	}
	if err := parse(`"server_info": {"model_path": "large"}`, `"server_info": {"model_path": "small"}`); err == nil || !strings.Contains(err.Error(), "model_path") {
		t.Errorf("two models: %v", err)
	}
	const same = `"completed": %s, "concurrency": %d, "total_output_tokens_retokenized": %[2]d, "server_info": {"random_seed": %[2]d}`
	if err := parse(fmt.Sprintf(same, "64", 1), fmt.Sprintf(same, "64.0", 2)); err != nil {
		t.Errorf("one workload: %v", err)
	}
}

func TestEmbeddingKeepsOtherFieldsInJSON(t *testing.T) {
	v, _ := stats.Bracket{Baseline: []float64{100}, Candidate: []float64{103}}.Judge(stats.Policy{})
	for _, want := range []any{
		&struct {
			stats.Verdict
			Kernel string
		}{v, "silu"},
		&struct {
			stats.Window
			Kernel string
		}{stats.Window{Tokens: 8, Seconds: 2}, "silu"},
	} {
		got := reflect.New(reflect.TypeOf(want).Elem()).Interface()
		text, err := json.Marshal(want)
		if err = errors.Join(err, json.Unmarshal(text, got)); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s came back as %+v, %v", text, got, err)
		}
	}
}

func TestParseRates(t *testing.T) {
	const fix = "; write each rate with a decimal point and no grouping, as in 1480.0"
	for list, want := range map[string]string{
		"100,100.4":     "[100 100.4] <nil>",
		" 100, 100.4 ":  "[100 100.4] <nil>",
		"100 100.4":     "[100 100.4] <nil>",
		"100 101":       "[100 101] <nil>",
		"1.480,1.484":   "[1.48 1.484] <nil>",
		"100;100,4":     "[100 100.4] <nil>",
		"100,,101":      "[] the rate of B′ (baseline read 2) is missing",
		"fast":          `[] the rate of B (baseline read 1) is "fast", which is not a number`,
		"1,480.5,1,484": `[] "1,480.5" may be one number, or the two rates 1 and 480.5` + fix,
		"1 480":         `[] "1 480" may be one number, or the two rates 1 and 480` + fix,
		"1480,25":       `[] "1480,25" may be one number, or the two rates 1480 and 25` + fix,
		"1480.0,25.0":   "[1480 25] <nil>",
		"1480 tok/s":    "[1480] <nil>",
		" ":             "[] <nil>",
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
