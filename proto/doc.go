// Package proto is the root of Grainmill's .proto files. The Go code beside each file is generated from it
// by "go generate ./proto/...", which needs nothing but Go.
package proto

//go:generate go run -C generate . ..
