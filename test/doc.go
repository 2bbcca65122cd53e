// Package test checks Grainmill's promises from the outside, one subject to a file. It holds only tests.
//
// Most run an embedded server and use the SDK. Those that must set the clock, cut the power or shrink a
// cache run the engine on a filesystem in memory.
package test
