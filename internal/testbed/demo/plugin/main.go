// Plugin serves the demo app's actions.
package main

import (
	"github.com/grainmill/grainmill/handler"
	"github.com/grainmill/grainmill/internal/testbed/demo"
)

func main() { handler.Serve(demo.Actions) }
