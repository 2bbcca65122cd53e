// Package grainmill holds the module's own source, from which the grainmill command gives each app its SDK.
// Apps import the packages handler and client.
package grainmill

import "embed"

// Source has the SDK's packages among others. A pattern must start in this directory, which is why it is here.
//
//go:embed LICENSE go.mod go.sum client/*.go grain/*.go handler/*.go handler/*/*.go table/*.go topic/*.go
//go:embed internal/*/*.* internal/*/*/*.* proto/grainmill/v1/*.go
var Source embed.FS
