package testbed

import "log"

// ExampleT stands in for a *testing.T where an example uses the test kit.
type ExampleT struct{ cleanups []func() }

// End does what the end of a test would.
func (t *ExampleT) End() {
	for _, f := range t.cleanups {
		defer f()
	}
}

func (t *ExampleT) Cleanup(f func())                { t.cleanups = append(t.cleanups, f) }
func (*ExampleT) Helper()                           {}
func (*ExampleT) Logf(string, ...any)               {}
func (*ExampleT) Fatalf(format string, args ...any) { log.Panicf(format, args...) }
