package worker

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// Ask starts a child, sends it one request, decodes its one reply and ends it.
// If ctx ends first, the child is killed and the error is the context's.
func Ask(ctx context.Context, c Command, request, reply any) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	p, err := Start(c)
	if err != nil {
		return err
	}
	defer p.Close()
	defer context.AfterFunc(ctx, p.Close)()
	if err = p.Conn.Send(request); err == nil {
		err = p.Conn.Receive(reply)
	}
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return ctx.Err()
	case errors.Is(err, ErrProtocol):
		return fmt.Errorf("the child %w", err)
	}
	select {
	case <-p.Exited():
		return fmt.Errorf("the child %w%s", p.Status(), p.Output.Quote())
	case <-time.After(2 * time.Second):
		return fmt.Errorf("the child did not answer: %w", err)
	}
}

// Answer is the child's side of [Ask]: it reads the request and sends the reply.
func Answer[Request, Reply any](answer func(Request) Reply) error {
	conn, err := Host()
	if err != nil {
		return err
	}
	defer conn.Close()
	var request Request
	if _, err := conn.ReceiveRequest(&request); err != nil {
		return err
	}
	return conn.Send(answer(request))
}
