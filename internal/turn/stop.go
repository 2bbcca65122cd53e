package turn

import (
	"context"
	"slices"
	"sync"
)

type stopHooksKey struct{}

// withStop returns a runner's context, and the function that ends it and then runs its stop hooks.
func withStop() (context.Context, context.CancelFunc) {
	var hooks []func()
	ctx, cancel := context.WithCancel(context.WithValue(context.Background(), stopHooksKey{}, &hooks))
	return ctx, sync.OnceFunc(func() {
		cancel()
		for _, hook := range slices.Backward(hooks) {
			hook()
		}
	})
}

// OnStop lets a Provider, while it runs, leave a hook for the runner's end. Unlike work that waits on the
// context, the hook has finished before a plugin exits.
func OnStop(ctx context.Context, hook func()) {
	hooks := ctx.Value(stopHooksKey{}).(*[]func())
	*hooks = append(*hooks, hook)
}
