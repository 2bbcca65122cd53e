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
)

const (
	examplePath = "../../app.yaml.example"
	day         = 24 * time.Hour
)

func exampleApp() *app.App {
	config := json.RawMessage(`{"currency":"EUR","tax_rate":0.19,"api_key":"${PAYMENTS_KEY}"}`)
	return &app.App{
		Name: "shop", PackageID: "com.example.shop", Plugins: []app.Plugin{{Path: "./plugin"}},
		Topics: []*app.Topic{
			{Name: "orders", KeyName: "order_id", KeyType: app.KeyLong, RetentionAge: 7 * day},
			{Name: "failed_orders", KeyType: app.KeyString, RetentionAge: 28 * day, RetentionBytes: 1e9},
		},
		Tables: []*app.Table{
			{Name: "orders", KeyType: app.KeyLong, TTL: 90 * day},
			{Name: "customers", KeyType: app.KeyString},
			{Name: "prices", KeyType: app.KeyString},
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
		},
		Subscriptions: []*app.Subscription{
			{Name: "newOrders", Topic: "orders", Table: "orders", Action: "place"},
			{
				Name: "ordersByCustomer", Topic: "orders", Table: "customers", Action: "addSpending",
				KeyField: "customer", Start: app.StartOldest,
			},
		},
	}
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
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
		t.Errorf("got  %s\nwant %s", must(json.Marshal(got)), must(json.Marshal(want)))
	}
}

func TestExample(t *testing.T) {
	wantApp(t, must(appfile.Load(examplePath)), exampleApp())
}

func TestSavedForms(t *testing.T) {
	clean := must(os.ReadFile(examplePath))
	crlf := bytes.ReplaceAll(clean, []byte("\n"), []byte("\r\n"))
	for name, source := range map[string][]byte{
		"CRLF":     crlf,
		"BOM":      append([]byte("\ufeff"), clean...),
		"UTF-16LE": must(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().Bytes(crlf)),
		"UTF-16BE": must(unicode.UTF16(unicode.BigEndian, unicode.UseBOM).NewEncoder().Bytes(clean)),
		"markers":  []byte("---\n" + string(clean) + "---\n"),
	} {
		t.Run(name, func(t *testing.T) { wantApp(t, parse(t, string(source)), exampleApp()) })
	}
}

func TestLoadDirectory(t *testing.T) {
	dir := t.TempDir()
	file := filepath.Join(dir, "app.yaml")
	if _, err := appfile.Load(dir); err == nil || !strings.Contains(err.Error(), file) {
		t.Errorf("an empty directory gave %v", err)
	}
	if err := os.WriteFile(file, []byte("app_name: a\nplugins: ./p"), 0o600); err != nil {
		t.Fatal(err)
	}
	wantApp(t, must(appfile.Load(dir)), &app.App{Name: "a", Plugins: []app.Plugin{{Path: "./p"}}})
}
