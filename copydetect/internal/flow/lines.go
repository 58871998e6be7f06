package flow

// Lines returns, for each line of f on which a statement starts that contributes to a result,
// the steps in normal form that it contributes to. It leaves out a file's top level.
func (f *File) Lines() map[int][]uint32 {
	lines := map[int][]uint32{}
	for i := range f.routines {
		f.routines[i].addLines(lines, 0)
	}
	for _, s := range f.strings {
		for i := range s.routines {
			s.routines[i].addLines(lines, s.first-1)
		}
	}
	return lines
}

func (r *routine) addLines(lines map[int][]uint32, shift int) {
	steps := make([][]uint32, len(r.nodes))
	for _, s := range r.normal {
		steps[s.node] = append(steps[s.node], s.step)
	}
	// A node that is no step belongs to the steps of its last user.
	for v := len(r.nodes) - 1; v > 0; v-- {
		n := &r.nodes[v]
		for _, o := range r.operands[n.from:n.to] {
			if steps[o] == nil {
				steps[o] = steps[v]
			}
		}
		if line := int(n.line) + shift; n.form != parameterForm {
			lines[line] = append(lines[line], steps[v]...)
		}
	}
}
