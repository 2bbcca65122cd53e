package server

import (
	"path"

	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/reflection/grpc_reflection_v1"
	"google.golang.org/grpc/reflection/grpc_reflection_v1alpha"

	"github.com/grainmill/grainmill/internal/auth"
	pb "github.com/grainmill/grainmill/proto/grainmill/v1"
)

// access says who may make a call. Every RPC and HTTP route declares one, and the zero value admits nobody.
type access struct {
	right auth.Right // "" if any right will do
	scope scope
}

// scope says on what a right is needed.
type scope uint8

const (
	undeclared scope = iota
	public           // no credentials are looked at
	namedApp         // the app of the request's field or path segment "app"; all apps if it names none
	someApp          // the handler finds out the app, and checks it with caller.may
	wholeServer
)

var (
	anyone    = access{scope: public}
	callers   = access{scope: someApp}
	members   = access{scope: namedApp}
	readers   = access{auth.Read, namedApp}
	appenders = access{auth.Append, namedApp}
	invokers  = access{auth.Invoke, namedApp}
	writers   = access{auth.Write, namedApp}
	appAdmins = access{auth.Admin, namedApp}
	deployers = access{auth.Admin, someApp}
	admins    = access{auth.Admin, wholeServer}
)

// methodAccess goes before serviceAccess. HTTP routes declare theirs in http_routes.go.
var methodAccess = map[string]access{
	pb.Grainmill_Apps_FullMethodName:           callers,
	pb.Grainmill_Append_FullMethodName:         appenders,
	pb.Grainmill_Read_FullMethodName:           readers,
	pb.Grainmill_CommitPosition_FullMethodName: readers,
	pb.Grainmill_Position_FullMethodName:       readers,
	pb.Grainmill_Invoke_FullMethodName:         invokers,
	pb.Grainmill_InvokeStream_FullMethodName:   {auth.Invoke, someApp},
	pb.Grainmill_Write_FullMethodName:          writers,
	pb.Grainmill_Get_FullMethodName:            readers,
	pb.Grainmill_MapGet_FullMethodName:         readers,
	pb.Grainmill_MapRange_FullMethodName:       readers,
	pb.Grainmill_ListRange_FullMethodName:      readers,
	pb.Grainmill_Scan_FullMethodName:           readers,
	pb.Grainmill_Watch_FullMethodName:          readers,
	pb.Grainmill_Find_FullMethodName:           readers,
	pb.Grainmill_Wait_FullMethodName:           readers,
	pb.Grainmill_Status_FullMethodName:         readers,
	pb.Grainmill_DeadLetters_FullMethodName:    readers,
	pb.Grainmill_RetryDead_FullMethodName:      writers,
	pb.Grainmill_DropDead_FullMethodName:       writers,
	pb.Grainmill_SetAside_FullMethodName:       writers,
	pb.Cluster_ClusterStatus_FullMethodName:    callers,
	pb.Admin_Deploy_FullMethodName:             deployers,
	pb.Admin_Remove_FullMethodName:             appAdmins,
}

var serviceAccess = map[string]access{
	pb.Admin_ServiceDesc.ServiceName:                                 admins,
	pb.Cluster_ServiceDesc.ServiceName:                               admins,
	pb.Tokens_ServiceDesc.ServiceName:                                admins,
	grpc_health_v1.Health_ServiceDesc.ServiceName:                    anyone,
	grpc_reflection_v1.ServerReflection_ServiceDesc.ServiceName:      callers,
	grpc_reflection_v1alpha.ServerReflection_ServiceDesc.ServiceName: callers,
}

// accessOf takes "/service/method".
func accessOf(method string) access {
	if need, ok := methodAccess[method]; ok {
		return need
	}
	return serviceAccess[path.Base(path.Dir(method))]
}
