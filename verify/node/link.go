package node

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/cacheon-go/cacheon/catalog"
	"github.com/cacheon-go/cacheon/internal/unrun"
	"github.com/cacheon-go/cacheon/internal/worker"
	"github.com/cacheon-go/cacheon/manifest"
	"github.com/cacheon-go/cacheon/verify"
	"github.com/cacheon-go/cacheon/verify/internal/remote"
	"github.com/cacheon-go/cacheon/verify/tensor"
)

// maxTensors bounds the bytes of the tensors in one message.
const maxTensors = 1 << 30

// A message is a frame from a worker, with the safetensors file that follows it.
// One of its pointers, or Error, is set.
type message struct {
	Model *served `json:"model"`
	// Route asks which row serves a call. The candidate's worker waits for the answer.
	Route *struct {
		Module    string        `json:"module"`
		DType     catalog.DType `json:"dtype"`
		LastDim   int           `json:"last_dim"`
		Capturing bool          `json:"capturing"`
	} `json:"route"`
	// Begin comes before the bundle's code is called, so that a crash can be tied to its call.
	Begin *call `json:"begin"`
	Call  *call `json:"call"`
	// End closes a batch, whose logits come with it, or any other request.
	End *struct {
		Ran   unrun.Record `json:"ran"`
		Stray *stray       `json:"stray"`
		// Nanoseconds holds the times that were asked for.
		Nanoseconds []float64 `json:"nanoseconds"`
	} `json:"end"`
	// Event comes from a scheduler's worker.
	Event *event `json:"event"`
	Fault *fault `json:"fault"`
	Error string `json:"error"`
	Size  int    `json:"size"`

	data    []byte
	tensors map[string]*tensor.Tensor
}

// served describes the model that SGLang built.
type served struct {
	SGLang  string   `json:"sglang"`
	Modules []module `json:"modules"`
	// Sizes holds every dimension of its weights.
	Sizes []int `json:"sizes"`
	// KnownNames are the attributes and parameters that SGLang gives to the arenas' families of models.
	KnownNames []string `json:"known_names"`
}

type module struct {
	Name  string `json:"name"`
	Class string `json:"class"`
	// First is the first of the names that reach the module.
	First string `json:"first"`
	// Container means that it has no forward, so nothing can call it.
	Container bool `json:"container"`
	// Conventional means that it holds no norm, rotary embedding, attention or router, which models define in different ways.
	Conventional bool `json:"conventional"`
	// Signature and Calls are those of a [Node]. Only a survey gives them.
	Signature string   `json:"signature"`
	Calls     []string `json:"calls"`
}

// A call is one call of a bound module. If stock served it, only Module is set.
type call struct {
	Module    string `json:"module"`
	Row       int    `json:"row"`
	Candidate *form  `json:"candidate,omitempty"`
	// FellBack means that the entry called the module's stock forward.
	FellBack bool   `json:"fell_back,omitempty"`
	Stray    *stray `json:"stray,omitempty"`
	// Tuned names the configurations with which autotuned kernels were interpreted.
	Tuned string `json:"tuned,omitempty"`

	Stock *form `json:"stock,omitempty"`
	// Cache names the buffers of which the call may write a row for each token.
	Cache   []string `json:"cache,omitempty"`
	Routers int      `json:"routers,omitempty"`
	// OwnTwin means that the twin would have run the same code as stock, and so did not run.
	OwnTwin bool `json:"own_twin,omitempty"`
}

// A form describes a result. Its tensors are named WHO/result.N.
type form struct {
	Outline string `json:"outline"`
	Results []struct {
		Label  string `json:"label"`
		DType  string `json:"dtype"`
		Stride []int  `json:"stride"`
	} `json:"results"`
}

// A stray is an element of the cache that changed although the batch does not own it.
type stray struct {
	Buffer string `json:"buffer"`
	Row    int    `json:"row"`
	Column int    `json:"column"`
}

// A fault is why the candidate's worker stopped.
type fault struct {
	verify.Fault
	// During is "load", "prepare", "call" or, between calls, "engine".
	During string `json:"during"`
	// Lacks names attributes or arguments that the bundle expected and did not find.
	Lacks []string     `json:"lacks"`
	Ran   unrun.Record `json:"ran"`
	// starved means that the host saw the worker killed for want of memory.
	starved bool
}

// A link is the judge's end of a worker.
type link struct {
	*worker.Child
	source *manifest.Tree // what the worker's stack is looked up in
	// inbox holds a few messages, so that the candidate's worker can run ahead of stock's.
	inbox chan *message
	lost  error // why inbox was closed
	done  chan struct{}
}

func newLink(child *worker.Child, source *manifest.Tree) *link {
	l := &link{Child: child, source: source, inbox: make(chan *message, 4), done: make(chan struct{})}
	go func() {
		defer close(l.inbox)
		for {
			var m *message
			if m, l.lost = l.read(); l.lost != nil {
				return
			}
			select {
			case l.inbox <- m:
			case <-l.done:
				return
			}
		}
	}()
	return l
}

func (l *link) read() (*message, error) {
	m := new(message)
	if err := l.Conn.Receive(m); err != nil || m.Size == 0 {
		return m, err
	}
	if m.Size < 0 || m.Size > maxTensors {
		return nil, fmt.Errorf("%w: %d bytes of tensors", worker.ErrProtocol, m.Size)
	}
	var err error
	if m.data, err = l.Conn.ReceiveBytes(m.Size); err != nil {
		return nil, err
	}
	file, err := tensor.ParseFile(m.data)
	if err != nil {
		return nil, fmt.Errorf("%w: %v", worker.ErrProtocol, err)
	}
	m.tensors = file.Tensors
	return m, nil
}

// send writes a frame, and the tensors' bytes after it. If the worker has gone
// or does not read, the next receive says so.
func (l *link) send(frame map[string]any, data []byte, limit time.Duration) {
	frame["size"] = len(data)
	defer time.AfterFunc(limit, l.Stop).Stop()
	if l.Conn.Send(frame) == nil {
		l.Conn.SendBytes(data)
	}
}

// receive returns the worker's next message. A worker that dies, or says nothing
// within the limit, gives a message with a Fault. The error is the context's.
func (l *link) receive(ctx context.Context, limit time.Duration) (*message, error) {
	timer := time.NewTimer(limit)
	defer timer.Stop()
	var f fault
	select {
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	case m, ok := <-l.inbox:
		if ok {
			if m.Fault != nil {
				m.Fault.Output = l.Output.Take()
			}
			return m, nil
		}
		f.Fault = verify.Fault{Kind: verify.FaultDied, Message: l.lost.Error()}
		select {
		case <-l.Exited:
			f.Message, f.starved = l.Status().Error(), errors.Is(l.Status(), worker.ErrMemory)
		case <-time.After(2 * time.Second):
		}
	case <-timer.C:
		f.Fault = verify.Fault{Kind: verify.FaultTimeout, Message: fmt.Sprintf("gave no answer in %v", limit)}
	}
	f.Trace, f.Output = remote.Locate(l.Child, l.source).Trace, l.Output.Take()
	return &message{Fault: &f}, nil
}

// trusted is receive for a worker that has run none of a bundle's code, so that any failure is ours.
func (l *link) trusted(ctx context.Context, limit time.Duration) (*message, error) {
	m, err := l.receive(ctx, limit)
	switch {
	case err != nil:
		return nil, err
	case m.Error != "":
		return nil, errors.New(m.Error)
	case m.Fault != nil:
		return nil, fmt.Errorf("its process %s: %s", m.Fault.Message, strings.TrimSpace(m.Fault.Output))
	}
	return m, nil
}

func (l *link) close() {
	close(l.done)
	l.Stop()
}
