// Command plugin serves the bank's actions. `grainmill run` builds and starts it.
package main

import (
	"github.com/grainmill/grainmill/handler"
	"github.com/grainmill/grainmill/samples/bank/actions"
)

func main() { handler.Serve(actions.All) }
