package main

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/cacheon-go/cacheon/copydetect"
	"github.com/cacheon-go/cacheon/intake"
)

func TestJSONCannotSteerATerminal(t *testing.T) {
	const text = "é<\x7f\u009b\u202e\u2066\u200b\ufeff\U000e0041\x1b\n"
	var out strings.Builder
	(&app{stdout: &out}).printJSON(text)
	if want := `"é<\u007f\u009b\u202e\u2066\u200b\ufeff\udb40\udc41\u001b\n"` + "\n"; out.String() != want {
		t.Errorf("got %+q, want %+q", &out, want)
	}
	var back string
	if err := json.Unmarshal([]byte(out.String()), &back); err != nil || back != text {
		t.Errorf("it reads back as %+q, %v", back, err)
	}
}

func TestASubmissionShowsItsCreditOnce(t *testing.T) {
	var out strings.Builder
	in := intakeApp{app: &app{stdout: &out}}
	in.printSubmission(intake.Submission{ID: "a", Work: &copydetect.Work{New: 1}})
	if n := strings.Count(out.String(), "derived"); n != 1 {
		t.Errorf("the row is there %d times:\n%s", n, &out)
	}
}
