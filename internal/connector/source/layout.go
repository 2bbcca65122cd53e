package source

import (
	"fmt"
	"slices"
)

// layout is the routes that some apps ask for.
type layout struct {
	shared   *routes
	ports    map[uint16]*routes
	problems map[string][]error // by app
}

func (l *layout) fail(in *inlet, err error) {
	if in.place != nil {
		err = in.place.secrets.Clean(err)
	}
	l.problems[in.app] = append(l.problems[in.app], fmt.Errorf("source %s: %w", in.Name, err))
}

// layOut blames a conflict on the later app.
func (s *Sources) layOut(apps []*compiled) *layout {
	l := &layout{shared: newRoutes(), ports: map[uint16]*routes{}, problems: map[string][]error{}}
	for _, c := range apps {
		if c.err != nil {
			l.problems[c.name] = []error{c.err}
		}
		l.shared.addNames(slices.DeleteFunc(slices.Clone(c.inlets), func(in *inlet) bool { return !in.speaksEvents() }))
		for _, in := range c.inlets {
			if in.URL != "" {
				if err := s.addSource(l, in); err != nil {
					l.fail(in, err)
				}
			}
		}
		for _, r := range l.ports {
			r.addNames(slices.DeleteFunc(slices.Clone(r.inlets), func(in *inlet) bool { return in.app != c.name || !in.speaksEvents() }))
		}
	}
	return l
}

func (s *Sources) addSource(l *layout, in *inlet) error {
	if in.place == nil {
		place, err := in.locate(s.LookupEnv)
		if err != nil {
			return err
		}
		in.place = place
	}
	r := l.ports[in.place.addr.Port()]
	if r == nil {
		r = newRoutes()
		l.ports[in.place.addr.Port()] = r
	} else if first := r.inlets[0]; first.place.socket != in.place.socket {
		return fmt.Errorf("source %s of app %s has its port, and sources that share one must have the same host, protocol and tls settings", first.Name, first.app)
	}
	return r.add(in)
}
