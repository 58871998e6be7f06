package python

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/cacheon-go/cacheon/internal/forkserver"
	"github.com/cacheon-go/cacheon/internal/worker"
	"github.com/cacheon-go/cacheon/verify"
	"github.com/cacheon-go/cacheon/verify/compile"
	"github.com/cacheon-go/cacheon/verify/internal/remote"
)

// Steps that answer with JSON in a buffer, since machine code would not fit in a reply; see compiling.py.
const (
	// opCollect gives the units that a pretended GPU has compiled since it was last asked.
	opCollect verify.Op = "collect"
	// opCompile runs nvcc as the JSON in Name says.
	opCompile verify.Op = "compile"
	// opDisassemble gives the SASS of each of the worker's files.
	opDisassemble verify.Op = "disassemble"
)

// answerSize bounds such an answer. Pages that it does not fill cost nothing.
const answerSize = 512 << 20

// Build runs nvcc in a contained worker, which runs none of the files' code. With
// [Pool.Disassemble] it makes the pool a [compile.Toolkit].
func (p *Pool) Build(ctx context.Context, job compile.Job) ([]compile.Built, error) {
	order, _ := json.Marshal(map[string]any{"sources": job.Sources, "files": job.Compile, "link": job.Link})
	step := verify.Step{Op: opCompile, Name: string(order), Timeout: max(job.Timeout, buildLimit) * time.Duration(len(job.Compile))}
	files, key := forNVCC(job)
	var built []compile.Built
	err := p.ask(ctx, payload{Files: files, Offline: job.Architecture}, key, step, &built)
	if err == nil && job.Link && job.Bundle != "" {
		copyExtensions(p.forks.Cache(key), p.forks.Cache(job.Bundle))
	}
	if f, ok := errors.AsType[*verify.Fault](err); ok { // no one file is to blame
		f.Blame, built, err = verify.BlameInfrastructure, nil, nil
		for _, file := range job.Compile {
			built = append(built, compile.Built{Path: file, Fault: f})
		}
	}
	for _, b := range built {
		if b.Fault == nil && b.Unit == nil || b.Fault != nil && remote.CheckFault(b.Fault) != nil {
			return nil, worker.ErrProtocol
		}
	}
	return built, err
}

// Disassemble runs nvdisasm in a contained worker.
func (p *Pool) Disassemble(ctx context.Context, cubins [][]byte) (texts []string, err error) {
	load := payload{Files: map[string][]byte{}, Offline: "sm90"} // each CUBIN names its own
	for i, cubin := range cubins {
		load.Files[fmt.Sprintf("%09d.cubin", i)] = cubin
	}
	err = p.ask(ctx, load, "", verify.Step{Op: opDisassemble, Timeout: buildLimit}, &texts)
	return texts, err
}

// ask has a fresh worker take one step that answers in a buffer. The worker may use the cache of key, if that is set.
func (p *Pool) ask(ctx context.Context, load payload, key string, step verify.Step, answer any) error {
	if p == nil {
		return ErrNoTorch
	}
	server, err := p.forks.Server()
	if err != nil {
		return err
	}
	if load.Machine.Device = verify.CPU; key != "" {
		load.Cache = p.forks.Cache(key)
	}
	s := remote.NewSession(ctx, remote.Config{Setup: verify.Setup{Device: verify.CPU, Ranks: 1}, Spawn: func(ctx context.Context) ([]*worker.Child, any, error) {
		ranks, err := server.Fork(ctx, forkserver.Request{Ranks: 1, Cache: load.Cache})
		return ranks, load, err
	}})
	defer s.Close()
	return answers(ctx, s, 1, step, func(text []byte) error { return json.Unmarshal(text, answer) })
}

// answers has each rank take a step, and hands what it wrote to read. A step's fault is the error.
func answers(ctx context.Context, s verify.Session, ranks int, step verify.Step, read func(text []byte) error) error {
	steps, buffers := make([][]verify.Step, ranks), make([][]byte, ranks)
	for rank := range steps {
		name := fmt.Sprint("answer.", rank)
		buffer, err := s.Alloc(name, answerSize)
		if err != nil {
			return err
		}
		defer s.Free(name)
		step.Regions = []verify.Region{{Buffer: name, Size: answerSize}}
		steps[rank], buffers[rank] = []verify.Step{step}, buffer
	}
	replies, err := s.Do(ctx, steps)
	if err != nil {
		return err
	}
	if f := firstFault(replies); f != nil {
		return f
	}
	for _, buffer := range buffers {
		text, _, _ := bytes.Cut(buffer, []byte{0})
		if err := read(bytes.Clone(text)); err != nil { // the worker can still write to the buffer
			return fmt.Errorf("%w: %v", worker.ErrProtocol, err)
		}
	}
	return nil
}
