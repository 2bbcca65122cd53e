package main

import (
	"context"
	"encoding/json"
	"fmt"
	"net"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/grainmill/grainmill/internal/connector/frame"
	"github.com/grainmill/grainmill/internal/connector/service"
)

// startIntegrator stands in for WSO2 Micro Integrator: an EventService with one sequence, inSeq.
func startIntegrator(addr string) (*grpc.Server, error) {
	port, err := net.Listen("tcp", addr)
	if err != nil {
		return nil, fmt.Errorf("start the integrator: %w", err)
	}
	server := grpc.NewServer(grpc.ForceServerCodecV2(frame.Codec()))
	server.RegisterService(&grpc.ServiceDesc{
		ServiceName: "eventservice.EventService",
		Methods:     []grpc.MethodDesc{{MethodName: "process", Handler: process}},
	}, nil)
	go func() { _ = server.Serve(port) }() // until Stop
	return server, nil
}

func process(_ any, _ context.Context, receive func(any) error, _ grpc.UnaryServerInterceptor) (any, error) {
	var (
		request frame.Frame
		event   service.Event
		alert   struct{ Symbol string }
	)
	if err := receive(&request); err != nil {
		return nil, err
	}
	switch err := event.Unmarshal(request); {
	case err != nil || json.Unmarshal([]byte(event.Payload), &alert) != nil:
		return nil, status.Error(codes.InvalidArgument, "the alert is not JSON")
	case event.Headers.Get("sequence") != "inSeq" || event.Headers.Get("Content-Type") != "json":
		return nil, status.Error(codes.NotFound, "the only sequence is inSeq, which takes json")
	}
	order, err := json.Marshal(map[string]string{"order": "slow down the " + alert.Symbol + " line"})
	return new(frame.Frame(service.Event{Payload: string(order)}.Marshal())), err
}
