// Command plugin serves the word count's actions. `grainmill run` builds and starts it.
package main

import (
	"github.com/grainmill/grainmill/handler"
	"github.com/grainmill/grainmill/samples/wordcount/actions"
)

func main() { handler.Serve(actions.All) }
