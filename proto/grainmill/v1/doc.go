// Package grainmillv1 is the generated code of the native gRPC API. Go programs use package client instead.
package grainmillv1
