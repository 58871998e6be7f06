package node

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/cacheon-go/cacheon/problem"
	"github.com/cacheon-go/cacheon/verify/tensor"
)

// save writes the call that failed to the folder that the options name. The file
// holds the arguments, the candidate's answer, and stock's under the same names with ".expected".
func (s *serving) save(err error, theirs, ours *message) {
	f, failed := errors.AsType[*failure](err)
	if !failed || s.opts.SaveDir == "" {
		return
	}
	c := theirs.Call
	row := s.rows[c.Row]
	file := &tensor.File{Tensors: map[string]*tensor.Tensor{}, Metadata: map[string]string{
		"format_version": "1", "slot": row.Slot, "variant": row.Variant, "case": s.batch.Name, "seed": strconv.FormatInt(s.opts.Seed, 10),
		"module": c.Module, "model": s.model.String(), "shape": s.batch.String(),
	}}
	for name, t := range theirs.tensors {
		if who, label, _ := strings.Cut(name, "/"); who == "argument" || who == "candidate" {
			file.Tensors[label] = t
		}
	}
	for name, t := range ours.tensors {
		if label, ok := strings.CutPrefix(name, "stock/"); ok {
			file.Tensors[label+".expected"] = t
		}
	}
	name := fmt.Sprintf("%s-%s-%s-seed%d", c.Module, row.Variant, s.batch.Name, s.opts.Seed)
	if s.world != nil {
		name += fmt.Sprint("-rank", s.rank)
	}
	if f.saved, err = s.opts.Save(name, file); err != nil {
		f.notes = append(f.notes, problem.Warnf("save_failed", "the failing call was not saved: %v", err))
	}
}
