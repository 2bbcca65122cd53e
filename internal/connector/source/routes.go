package source

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/grainmill/grainmill/internal/api"
	"github.com/grainmill/grainmill/internal/app"
	"github.com/grainmill/grainmill/internal/connector/service"
	"github.com/grainmill/grainmill/internal/fault"
)

// routes finds the inlets of one port. It does not change once it is in use.
type routes struct {
	inlets []*inlet
	byPath map[string]*inlet // HTTP, and the methods of apps' own services
	// byName holds, for a method of EventService and a name, the inlet of each app that has that name.
	byName map[route][]*inlet
}

type route struct{ method, name string }

func newRoutes() *routes { return &routes{byPath: map[string]*inlet{}, byName: map[route][]*inlet{}} }

func (in *inlet) speaksEvents() bool { return in.Method != nil && in.Method.Own == nil }

// add gives a port a source. One of EventService can be found once addNames has had it.
func (r *routes) add(in *inlet) error {
	if other := r.byPath[in.place.path]; other != nil {
		return fmt.Errorf("source %s of app %s has the same port and path; change one", other.Name, other.app)
	}
	if r.inlets = append(r.inlets, in); !in.speaksEvents() {
		r.byPath[in.place.path] = in
	}
	return nil
}

// addNames adds one app's inlets of EventService. A source's own name goes first. A topic's name stands for a
// source that feeds it, as a stream's does in Siddhi, and only then for the bare topic.
func (r *routes) addNames(inlets []*inlet) {
	for _, method := range []string{service.Process, service.Consume} {
		taken := map[string]bool{"": true}
		for _, nameOf := range []func(*inlet) (string, bool){
			func(in *inlet) (string, bool) { return in.Name, !in.isTopic() && in.Name != in.Topic },
			func(in *inlet) (string, bool) { return in.Method.Sequence, true },
			func(in *inlet) (string, bool) {
				return in.Topic, (in.Type == app.GRPCService) == (method == service.Process) && !in.isTopic()
			},
			func(in *inlet) (string, bool) { return in.Topic, true },
		} {
			for _, in := range inlets {
				if name, ok := nameOf(in); ok && !taken[name] {
					taken[name] = true
					for _, key := range []route{{method, name}, {method, in.app + "/" + name}} {
						r.byName[key] = append(r.byName[key], in)
					}
				}
			}
		}
	}
}

// find returns the one inlet of that name which the caller may use.
func (r *routes) find(method, name string, allow func(*inlet) error) (found *inlet, _ error) {
	var denial error
	for _, in := range r.byName[route{method, name}] {
		switch err := allow(in); {
		case err != nil:
			denial = err
		case found != nil:
			return nil, fault.Refused.Errorf("several apps have a source or topic %q; write APP/NAME, as in %s/%s or %s/%[3]s", name, found.app, name, in.app)
		default:
			found = in
		}
	}
	switch {
	case found != nil:
		return found, nil
	case errors.Is(denial, api.ErrUnauthenticated):
		return nil, denial
	case denial != nil: // its own text would name the app
		return nil, fault.Denied.Errorf("the caller has no right to send to %q", name)
	case name == "":
		return nil, fault.NotFound.Errorf("the event has no %s or %s header; %s", service.StreamID, service.Sequence, r.choices(method, allow))
	}
	return nil, fault.NotFound.Errorf("there is no source or topic %.200q; %s", name, r.choices(method, allow))
}

// maxChoices keeps an error within the metadata that clients accept.
const maxChoices = 1500

func (r *routes) choices(method string, allow func(*inlet) error) string {
	names := map[string]bool{}
	for key, inlets := range r.byName {
		if key.method == method && strings.Contains(key.name, "/") && allow(inlets[0]) == nil {
			names[key.name] = true
		}
	}
	if len(names) == 0 {
		return "this port has none for the caller"
	}
	list := strings.Join(slices.Sorted(maps.Keys(names)), ", ")
	if len(list) > maxChoices {
		list = list[:strings.LastIndex(list[:maxChoices], ", ")] + " and more"
	}
	return "set " + service.StreamID + " to one of " + list + " (the app's name is optional where only one has that name)"
}

func (r *routes) sole() *inlet {
	if len(r.inlets)-len(r.byPath) != 1 {
		return nil
	}
	return r.inlets[slices.IndexFunc(r.inlets, (*inlet).speaksEvents)]
}
