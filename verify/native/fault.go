package native

import (
	"errors"

	"github.com/cacheon-go/cacheon/cuda"
	"github.com/cacheon-go/cacheon/verify"
)

// faultOf says whose fault an error from running the kernel is.
func faultOf(err error) *verify.Fault {
	if fault, ok := errors.AsType[*verify.Fault](err); ok {
		return fault
	}
	switch {
	case errors.Is(err, cuda.ErrOldDriver), errors.Is(err, cuda.ErrOutOfMemory),
		errors.Is(err, cuda.ErrNoBinaryForGPU), errors.Is(err, cuda.ErrUnsupportedPTXVersion):
		return unavailable(err)
	case errors.Is(err, cuda.ErrECCUncorrectable), errors.Is(err, cuda.ErrNVLinkUncorrectable):
		fault := unavailable(err) // these are faults of the hardware
		fault.Fatal = true
		return fault
	case errors.Is(err, cuda.ErrContextLost):
		return &verify.Fault{Kind: verify.FaultDevice, Blame: verify.BlameCandidate, Message: deviceMessage(err), Fatal: true}
	}
	return &verify.Fault{Kind: verify.FaultRaised, Blame: verify.BlameCandidate, Message: err.Error()}
}

// deviceMessage leaves out the call that reported a fault, which is seldom its cause.
func deviceMessage(err error) string {
	if e, ok := errors.AsType[*cuda.Error](err); ok {
		return e.Message + " (" + e.Name + ")"
	}
	return err.Error()
}

func unavailable(err error) *verify.Fault {
	return &verify.Fault{Kind: verify.FaultUnavailable, Blame: verify.BlameInfrastructure, Message: err.Error()}
}

// ours blames the infrastructure for a failure of the session's own work. Kernels run
// asynchronously, so an error that an earlier kernel caused stays that kernel's.
func ours(err error) error {
	if _, blamed := errors.AsType[*verify.Fault](err); blamed || err == nil || errors.Is(err, cuda.ErrContextLost) {
		return err
	}
	return unavailable(err)
}
