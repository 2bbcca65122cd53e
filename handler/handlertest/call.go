package handlertest

import (
	"crypto/rand"
	"errors"
	"slices"

	"github.com/grainmill/grainmill/handler"
	"github.com/grainmill/grainmill/internal/engine"
	"github.com/grainmill/grainmill/internal/fault"
)

// The error of a call is one of these, by errors.Is.
var (
	// ErrRejected means that the action rejected the call. The error's text is the action's.
	ErrRejected = errors.New("rejected by the handler")
	// ErrFailed means that the action returned another error, or panicked.
	ErrFailed = errors.New("the handler failed")
	// ErrPending means that the app has settled without a reply: it was deferred, or the grain is blocked.
	ErrPending = errors.New("the call has no reply yet")
)

type callError struct {
	error
	kind error
}

func (e callError) Unwrap() error { return e.kind }

// Call is a call of an action whose reply may come later.
type Call struct {
	request func() (handler.Value, error) // a repeat joins the first
	answers chan answer
	answer  answer
}

type answer struct {
	reply handler.Value
	err   error
}

// Result returns the reply, or [ErrPending] until there is one.
func (c *Call) Result() (handler.Value, error) { return c.answer.reply, c.answer.err }

// Invoke calls an action as a client would, and returns its reply.
func (a *App) Invoke(table, key, action string, payload handler.Value) (handler.Value, error) {
	a.t.Helper()
	return a.Call(table, key, action, payload).Result()
}

// Call is Invoke for a reply that waits for something that the test has yet to do, such as moving the clock.
func (a *App) Call(table, key, action string, payload handler.Value) *Call {
	a.t.Helper()
	return a.begin(func(id string) (handler.Value, error) {
		return a.node.Invoke(a.ctx, engine.Call{App: a.node.App.Name, Table: table, Key: key, Action: action, Payload: payload, ID: id})
	})
}

func (a *App) begin(request func(id string) (handler.Value, error)) *Call {
	a.t.Helper()
	id := rand.Text()
	c := &Call{request: func() (handler.Value, error) { return request(id) }, answer: answer{err: ErrPending}}
	a.calls = append(a.calls, c)
	a.submit(c)
	a.settle()
	return c
}

func (a *App) submit(c *Call) {
	c.answers = make(chan answer, 1)
	a.wait.Go(func() {
		reply, err := c.request()
		c.answers <- answer{reply, err}
	})
}

// settle returns once the app is at rest, and each call has its answer or is known to be waiting for one.
// Until the counts agree, a call is still on its way to the engine or back.
func (a *App) settle() *engine.Status {
	a.t.Helper()
	for {
		for i, c := range slices.Backward(a.calls) {
			if a.takeAnswer(c) {
				a.calls = slices.Delete(a.calls, i, i+1)
			}
		}
		status, err := a.node.Settle(a.ctx)
		if a.check(err); status.Callers == len(a.calls) {
			return status
		}
	}
}

func (a *App) takeAnswer(c *Call) bool {
	a.t.Helper()
	select {
	case c.answer = <-c.answers:
	default:
		return false
	}
	switch err := c.answer.err; fault.ClassOf(err) {
	case fault.Rejected:
		c.answer.err = callError{err, ErrRejected}
	case fault.Failed:
		c.answer.err = callError{err, ErrFailed}
	default:
		a.check(err)
	}
	return true
}
