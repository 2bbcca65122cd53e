package source

import (
	"google.golang.org/grpc"
	"google.golang.org/grpc/reflection"
	"google.golang.org/grpc/reflection/grpc_reflection_v1"
	"google.golang.org/grpc/reflection/grpc_reflection_v1alpha"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"

	"github.com/grainmill/grainmill/internal/connector/service"
)

// RegisterReflection is reflection.Register for a server that has EventService.
func RegisterReflection(g *grpc.Server) { registerReflection(g, g, newRoutes) }

func registerReflection(g *grpc.Server, services reflection.ServiceInfoProvider, current func() *routes) {
	options := reflection.ServerOptions{Services: services, DescriptorResolver: descriptors(current)}
	grpc_reflection_v1.RegisterServerReflectionServer(g, reflection.NewServerV1(options))
	grpc_reflection_v1alpha.RegisterServerReflectionServer(g, reflection.NewServer(options)) // many clients know no other
}

type portServices struct{ *port }

func (p portServices) GetServiceInfo() map[string]grpc.ServiceInfo {
	services := map[string]grpc.ServiceInfo{}
	for _, in := range p.routes.Load().inlets {
		if in.Method.Own != nil {
			services[string(in.Method.Own.Parent().FullName())] = grpc.ServiceInfo{}
			continue
		}
		for _, name := range service.EventServices {
			services[name] = grpc.ServiceInfo{}
		}
	}
	return services
}

// descriptors resolves names in the protos of a port's sources, in EventService, and in the program's own.
type descriptors func() *routes

func firstFound[T any](d descriptors, find func(*protoregistry.Files) (T, error)) (T, error) {
	for _, in := range d().inlets {
		if found, err := find(in.Files); err == nil {
			return found, nil
		}
	}
	if found, err := find(service.EventFiles()); err == nil {
		return found, nil
	}
	return find(protoregistry.GlobalFiles)
}

func (d descriptors) FindFileByPath(path string) (protoreflect.FileDescriptor, error) {
	return firstFound(d, func(f *protoregistry.Files) (protoreflect.FileDescriptor, error) { return f.FindFileByPath(path) })
}

func (d descriptors) FindDescriptorByName(name protoreflect.FullName) (protoreflect.Descriptor, error) {
	return firstFound(d, func(f *protoregistry.Files) (protoreflect.Descriptor, error) { return f.FindDescriptorByName(name) })
}
