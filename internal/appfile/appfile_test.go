package appfile_test

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"

	"github.com/grainmill/grainmill/internal/app"
	"github.com/grainmill/grainmill/internal/appfile"
	"github.com/grainmill/grainmill/internal/schema"
	"github.com/grainmill/grainmill/internal/testbed"
)

const (
	examplePath = "../../app.yaml.example"
	day         = 24 * time.Hour
)

func exampleApp() *app.App {
	config := json.RawMessage(`{"currency":"EUR","tax_rate":0.19,"api_key":"${PAYMENTS_KEY}"}`)
	return &app.App{
		Name: "shop", Description: "Takes orders", PackageID: "com.example.shop", Plugins: []app.Plugin{{Path: "./plugin"}},
		Topics: []*app.Topic{
			{Name: "orders", KeyName: "order_id", KeyType: app.KeyLong, RetentionAge: 7 * day},
			{Name: "failed_orders", KeyType: app.KeyString, RetentionAge: 28 * day, RetentionBytes: 1e9},
			{
				Name: "payments", KeyType: app.KeyString, Schema: testbed.Must(schema.Parse("shop string, paid long, amount double")),
				TimeField: "paid", MaxLateness: 5 * time.Minute, IdleTimeout: 30 * time.Minute,
			},
			{Name: "hourly_takings", KeyType: app.KeyString, Schema: testbed.Must(schema.Parse("shop string, total double"))},
		},
		Tables: []*app.Table{
			{Name: "orders", KeyType: app.KeyLong, TTL: 90 * day},
			{Name: "customers", KeyType: app.KeyString},
			{Name: "takings.hourly", KeyType: app.KeyString},
			{Name: "prices", KeyType: app.KeyString},
			{Name: "sink.accounts", KeyType: app.KeyString},
		},
		Actions: []*app.Action{
			{
				Table: "orders", Name: "place", Method: "placeOrder", Type: app.TypeGo, Handler: "Orders",
				ClassName: "com.example.shop.Orders", Timeout: 10 * time.Second, Config: config,
				MaxAttempts: 5, ErrorTopic: "failed_orders",
			},
			{
				Table: "orders", Name: "expire", Method: "expire", Type: app.TypeGo, Handler: "Orders",
				ClassName: "com.example.shop.Orders", Timeout: 2 * time.Second, Config: config, Internal: true,
			},
			{
				Table: "customers", Name: "addSpending", Method: "addSpending", Type: app.TypeGo,
				Handler: "Customers", Timeout: app.DefaultTimeout, Batch: true,
			},
			{
				Table: "takings.hourly", Name: "hourly", Type: app.TypeWindow, Handler: "Takings",
				Timeout: app.DefaultTimeout, KeepsTime: []string{"hourly_takings"},
				Query: &app.Query{
					Text:        "from payments#window.timeBatch(1 hour, 0)\nselect shop, sum(amount) as total\ninsert into hourly_takings\n",
					PartitionBy: "shop", Stateful: true, Clock: &app.EventTime{Field: "paid", Lateness: 300_000, Idle: 1_800_000},
					Meaning: "from payments#window.timeBatch(3600000L, 0) select shop, sum(amount) as total insert into hourly_takings; " +
						"reading (shop string, paid long, amount double); partition by shop; on event time paid",
				},
			},
			{Table: "sink.accounts", Name: "deliver", Type: app.TypeSink, Timeout: 40 * time.Second, Internal: true},
		},
		Subscriptions: []*app.Subscription{
			{Name: "newOrders", Topic: "orders", Table: "orders", Action: "place"},
			{
				Name: "ordersByCustomer", Topic: "orders", Table: "customers", Action: "addSpending",
				KeyField: "customer", Start: app.StartOldest,
			},
			{Name: "payments", Topic: "payments", Table: "takings.hourly", Action: "hourly", KeyField: "shop"},
			{Name: "accounts", Topic: "hourly_takings", Table: "sink.accounts", Action: "deliver", Lanes: 64},
		},
		Sources: []*app.Source{{
			Name: "tills", Type: app.HTTP, URL: "http://127.0.0.1:8006/payments", Topic: "payments", MaxMessage: 16 << 20, TerminationWait: 5 * time.Second,
			Map: app.Mapping{Format: app.JSON, Attributes: map[string]string{"shop": "trp:X-Shop"}},
		}},
		Sinks: []*app.Sink{{
			Name: "accounts", Type: app.GRPC, Topic: "hourly_takings", URL: "grpc://127.0.0.1:8888/org.wso2.grpc.EventService/consume",
			Headers: app.Headers{Templates: map[string]string{"stream.id": "Takings", "Shop": "{{shop}}"}}, Timeout: 30 * time.Second, TLS: &app.TLS{},
			Channel: app.Channel{
				IdleTimeout: 1800 * time.Second, KeepAliveTimeout: 20 * time.Second, TerminationWait: 5 * time.Second,
				MaxAttempts: 5, RetryBuffer: 16777216, CallBuffer: 1048576,
			},
		}},
	}
}

func load(path string) (*app.App, error) {
	file, source, err := appfile.Read(path)
	if err != nil {
		return nil, err
	}
	return appfile.Parse(file, source)
}

func parse(t *testing.T, source string) *app.App {
	t.Helper()
	a, err := appfile.Parse("app.yaml", []byte(source))
	if err != nil {
		t.Fatal(err)
	}
	return a
}

func wantApp(t *testing.T, got, want *app.App) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got  %s\nwant %s", testbed.Must(json.Marshal(got)), testbed.Must(json.Marshal(want)))
	}
}

func TestExample(t *testing.T) {
	wantApp(t, testbed.Must(load(examplePath)), exampleApp())
}

func TestSavedForms(t *testing.T) {
	clean := testbed.Must(os.ReadFile(examplePath))
	crlf := bytes.ReplaceAll(clean, []byte("\n"), []byte("\r\n"))
	for name, source := range map[string][]byte{
		"CRLF":     crlf,
		"BOM":      append([]byte("\ufeff"), clean...),
		"UTF-16LE": testbed.Must(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().Bytes(crlf)),
		"UTF-16BE": testbed.Must(unicode.UTF16(unicode.BigEndian, unicode.UseBOM).NewEncoder().Bytes(clean)),
		"markers":  []byte("---\n" + string(clean) + "---\n"),
	} {
		t.Run(name, func(t *testing.T) { wantApp(t, parse(t, string(source)), exampleApp()) })
	}
}

func TestLoadDirectory(t *testing.T) {
	dir := t.TempDir()
	file := filepath.Join(dir, "app.yaml")
	if _, err := load(dir); err == nil || !strings.Contains(err.Error(), file) {
		t.Errorf("an empty directory gave %v", err)
	}
	if err := os.WriteFile(file, []byte("app_name: a\nplugins: ./p"), 0o600); err != nil {
		t.Fatal(err)
	}
	wantApp(t, testbed.Must(load(dir)), &app.App{Name: "a", Plugins: []app.Plugin{{Path: "./p"}}})
}
