package server

import (
	"cmp"
	"fmt"
	"reflect"
	"regexp"
	"strings"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/grainmill/grainmill/internal/value"
)

// The OpenAPI description is made from the routes, and from the Go types of their answers.

type object = map[string]any

func init() { // the table cannot name a function that reads it
	routes = append(routes, route{pattern: "GET /openapi.json", access: anyone, serve: (*request).openAPI})
}

func (r *request) openAPI() (any, error) {
	paths, operations := map[string]object{}, operations()
	for _, route := range routes {
		method, path, _ := strings.Cut(strings.TrimSuffix(route.pattern, "{$}"), " ")
		if paths[path] == nil {
			paths[path] = object{}
		}
		paths[path][strings.ToLower(method)] = route.describe(operations[route.pattern])
	}
	return object{
		"openapi": "3.1.0",
		"info": object{
			"title": "Grainmill", "version": "1", "license": object{"name": "Apache-2.0", "identifier": "Apache-2.0"},
			"description": "Times are Unix milliseconds. A stream has one JSON object a line, and if it fails its last line is an error.",
		},
		"servers": []object{{"url": "/"}},
		"paths":   paths,
		"components": object{
			"securitySchemes": object{"token": object{"type": "http", "scheme": "bearer"}, "certificate": object{"type": "mutualTLS"}},
			"responses":       object{"error": object{"description": "The class says whether to ask again.", "content": asJSON[failure]()}},
		},
	}, nil
}

var pathParameter = regexp.MustCompile(`{(\w+)}`)

func (route route) describe(op operation) object {
	var taken []object
	add := func(name, in string, p parameter) {
		schema := object{"type": cmp.Or(p.kind, "string")}
		if p.kind == "array" {
			schema["items"] = object{"type": "string"}
		}
		taken = append(taken, object{"name": name, "in": in, "required": in == "path", "description": p.text, "schema": schema})
	}
	for _, match := range pathParameter.FindAllStringSubmatch(route.pattern, -1) {
		add(match[1], "path", parameter{text: cmp.Or(pathParameters[match[1]], "The "+match[1]+"'s name.")})
	}
	for _, name := range strings.Fields(route.parameters + " timeout") {
		add(name, "query", queryParameters[name])
	}
	if op.idempotent {
		add("Idempotency-Key", "header", parameter{text: "For 24 hours, a repeat with this key gets the first answer."})
	}
	out := object{
		"operationId": op.id, "summary": op.summary, "parameters": taken, "security": []object{},
		"responses": object{"200": object{"description": "Success.", "content": op.answer}, "default": object{"$ref": "#/components/responses/error"}},
	}
	if op.body != nil {
		out["requestBody"] = object{"content": op.body}
	}
	if need := route.access; need != anyone {
		security := []object{{"token": []string{}}, {"certificate": []string{}}}
		if localUser.has(need.right) == nil {
			security = append(security, object{}) // on loopback
		}
		out["security"], out["description"] = security, "Any token will do."
		if need.right != "" {
			out["description"] = fmt.Sprintf("A token needs the right `%s`.", need.right)
		}
	}
	return out
}

// content gives a schema for each media type.
type content map[string]media

type media struct {
	Schema *jsonschema.Schema `json:"schema"`
}

func schemaOf[T any]() *jsonschema.Schema {
	schema, err := jsonschema.For[T](&jsonschema.ForOptions{TypeSchemas: map[reflect.Type]*jsonschema.Schema{
		reflect.TypeFor[value.Value](): {Types: []string{"object", "array", "string", "number", "boolean", "null"}},
	}})
	if err != nil {
		panic(err)
	}
	return schema
}

func asJSON[T any]() content  { return content{"application/json": {schemaOf[T]()}} }
func asLines[T any]() content { return content{"application/x-ndjson": {schemaOf[T]()}} }

func asFile(types ...string) content {
	c := content{}
	for _, t := range types {
		c[t] = media{&jsonschema.Schema{Type: "string", Format: "binary"}}
	}
	return c
}

func anyOf(mediaType string, schemas ...*jsonschema.Schema) content {
	return content{mediaType: {&jsonschema.Schema{AnyOf: schemas}}}
}
