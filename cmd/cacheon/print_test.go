package main

import (
	"encoding/json"
	"strings"
	"testing"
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
