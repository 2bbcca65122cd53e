package api

import (
	"fmt"
	"slices"

	"github.com/grainmill/grainmill/internal/app"
	pb "github.com/grainmill/grainmill/proto/grainmill/v1"
)

// App describes the running version of an app.
type App struct {
	Name    string  `json:"app"`
	Version uint64  `json:"version"`
	Topics  []Topic `json:"topics"`
	Tables  []Table `json:"tables"`
}

// Topic describes a topic.
type Topic struct {
	Name          string      `json:"name"`
	KeyName       string      `json:"key_name,omitempty"`
	KeyType       app.KeyType `json:"key_type"`
	Schema        string      `json:"schema,omitempty"`
	RoutingFields []string    `json:"routing_fields,omitempty"` // by which its subscriptions re-key
}

// Table describes a table.
type Table struct {
	Name    string      `json:"name"`
	KeyType app.KeyType `json:"key_type"`
	Actions []string    `json:"actions"`
	Query   string      `json:"query,omitempty"` // if it holds the partitions of one
}

// EncodeApp describes an app. It leaves out the handlers' settings, which may hold secrets.
func EncodeApp(a *app.App) *pb.App {
	return &pb.App{
		Name: a.Name, Version: a.Version,
		Topics: Each(a.Topics, func(t *app.Topic) *pb.App_Topic {
			out := &pb.App_Topic{Name: t.Name, KeyName: t.KeyName, KeyType: string(t.KeyType), Schema: t.Schema.String()}
			for _, s := range a.Subscriptions {
				if s.Topic == t.Name && s.KeyField != "" && !slices.Contains(out.RoutingFields, s.KeyField) {
					out.RoutingFields = append(out.RoutingFields, s.KeyField)
				}
			}
			return out
		}),
		Tables: Each(a.ShownTables(), func(t *app.Table) *pb.App_Table {
			out := &pb.App_Table{Name: t.Name, KeyType: string(t.KeyType)}
			for _, x := range a.ActionsOf(t.Name) {
				if out.Actions = append(out.Actions, x.Name); x.Query != nil {
					out.Query = x.Query.Text
				}
			}
			return out
		}),
	}
}

// DecodeApp converts a description.
func DecodeApp(a *pb.App) App {
	return App{
		Name: a.GetName(), Version: a.GetVersion(),
		Topics: Each(a.GetTopics(), func(t *pb.App_Topic) Topic {
			return Topic{Name: t.Name, KeyName: t.KeyName, KeyType: app.KeyType(t.KeyType), Schema: t.Schema, RoutingFields: t.RoutingFields}
		}),
		Tables: Each(a.GetTables(), func(t *pb.App_Table) Table {
			return Table{Name: t.Name, KeyType: app.KeyType(t.KeyType), Actions: append([]string{}, t.Actions...), Query: t.Query}
		}),
	}
}

// Model returns as much of an app's model as its description holds: enough to read records, show keys and name queries.
func Model(a App) (*app.App, error) {
	model := &app.App{Name: a.Name, Version: a.Version}
	for _, t := range a.Topics {
		topic := &app.Topic{Name: t.Name, KeyName: t.KeyName, KeyType: t.KeyType}
		if t.Schema != "" {
			if err := topic.Schema.UnmarshalText([]byte(t.Schema)); err != nil {
				return nil, fmt.Errorf("schema of topic %s: %w", t.Name, err)
			}
		}
		model.Topics = append(model.Topics, topic)
		for _, field := range t.RoutingFields {
			model.Subscriptions = append(model.Subscriptions, &app.Subscription{Topic: t.Name, KeyField: field})
		}
	}
	model.Tables = Each(a.Tables, func(t Table) *app.Table { return &app.Table{Name: t.Name, KeyType: t.KeyType} })
	for _, t := range a.Tables {
		if t.Query != "" && len(t.Actions) == 1 {
			model.Actions = append(model.Actions, &app.Action{Table: t.Name, Name: t.Actions[0], Query: &app.Query{Text: t.Query}})
		}
	}
	return model, nil
}
