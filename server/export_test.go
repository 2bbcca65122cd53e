package server

import (
	"net"
	"time"

	"github.com/grainmill/grainmill/internal/auth"
)

// Calls maps each RPC and HTTP route that s serves to whether it declares who may use it.
func (s *Server) Calls() map[string]bool {
	calls := map[string]bool{}
	for _, route := range routes {
		calls[route.pattern] = route.access.scope != undeclared
	}
	for service, info := range s.grpc.GetServiceInfo() {
		for _, method := range info.Methods {
			name := "/" + service + "/" + method.Name
			calls[name] = accessOf(name).scope != undeclared
		}
	}
	return calls
}

// CheckUndeclared is what an admin gets from a call that nobody declared.
func CheckUndeclared() error { return superuser.check(accessOf("/grainmill.v1.Grainmill/New"), "demo") }

// Described counts the routes that the OpenAPI description has words for.
func Described() int { return len(operations()) }

// HeldByIntake reports whether any gRPC request counts against the limit.
func (s *Server) HeldByIntake() bool {
	room := &s.intake.room
	return !room.Take("", 0, room.InAll)
}

func (s *Server) SetIntakePatience(d time.Duration) { s.intake.patience = d }

// Authorize is what a source's port asks.
func (s *Server) Authorize(addr net.Addr, authorization string, right auth.Right, app string) error {
	return s.authorize(addr, authorization, right, app)
}
