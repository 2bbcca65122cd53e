package console_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/grainmill/grainmill/client"
	"github.com/grainmill/grainmill/handler"
	"github.com/grainmill/grainmill/internal/testbed"
)

func TestConsole(t *testing.T) {
	browser := startBrowser(t)
	for _, c := range []struct {
		name string
		test func(page)
	}{
		{"overview", overview}, {"layout", layout}, {"tables", tables}, {"hostile text", hostileText}, {"sign in", signIn}, {"foreign pages", foreignPages},
	} {
		t.Run(c.name, func(t *testing.T) { c.test(page{t, browser}) })
	}
}

// trade brings a tenth of a second's orders and payments.
func trade(s shop, random *rand.Rand, size int) {
	orders := make([]order, size)
	for i := range orders {
		orders[i] = order{Customer: fmt.Sprint("customer-", random.IntN(500)), SKU: fmt.Sprint("sku-", random.IntN(20)), Amount: float64(random.IntN(170))}
	}
	body, err := json.Marshal(orders)
	check(s.t, err)
	response, err := http.Post(s.checkout, "application/json", bytes.NewReader(body))
	check(s.t, err)
	response.Body.Close()
	s.append("payments", orders[:size*2/3]...)
}

func overview(p page) {
	s, random := openShop(p.t, false), rand.New(rand.NewPCG(1, 2))
	p.open(s.url)
	p.see(".pill", "Healthy")
	p.await(`document.querySelectorAll(".vertex").length == 11 && !document.querySelector(".edge.send")`)
	for _, edge := range []string{"source/checkout topic/orders", "topic/orders action/customers/placeOrder", "action/customers/placeOrder action/stock/reserve", "action/stock/reserve topic/sales"} {
		testbed.Eventually(p.t, "a rate on "+edge, func() bool {
			trade(s, random, 3)
			return p.eval(`!!document.querySelector(%s)`, `.edge.flowing[data-id^="`+edge+`"] text`) == "true"
		})
	}
	p.see(`.vertex[data-id="action/stock/reserve"] .note`, "s")
	p.await(`[...document.querySelectorAll(".plot path.series0")].every(line => line.getAttribute("d"))`)
	p.see("td", "orders")
	if *screenshots != "" {
		s.append("payments", order{Customer: "customer-7", Reject: "the card has expired"})
		for i := range 560 {
			trade(s, random, int(300+150*math.Sin(float64(i)/45)))
			time.Sleep(80 * time.Millisecond)
		}
		p.shoot("overview")
		p.eval(`document.documentElement.style.colorScheme = "dark"`)
		p.shoot("dark")
	}
	p.click("a", "cluster")
	p.await(`document.querySelectorAll(".pill.lead").length == 2`)
	p.shoot("cluster")
	p.click("a", "apps")
	p.see("td", "shop")
}

// layout draws seeded graphs, with cycles and loops.
func layout(p page) {
	p.open(openShop(p.t, false).url)
	random := rand.New(rand.NewPCG(3, 4))
	for range 60 {
		size, vertices, edges := 1+random.IntN(12), []map[string]int{}, []map[string]int{}
		for id := range size {
			vertices = append(vertices, map[string]int{"id": id})
		}
		for range random.IntN(2 * size) {
			edges = append(edges, map[string]int{"from": random.IntN(size), "to": random.IntN(size)})
		}
		if p.eval(`import("./console/layout.js").then(({layOut, box}) => {
			const {width, height, corners, routes} = layOut(%s, %s), all = [...corners.values()];
			return all.every(a => a.x >= 0 && a.y >= 0 && a.x + box.width <= width && a.y + box.height <= height &&
				all.every(b => a === b || a.x !== b.x || Math.abs(a.y - b.y) >= box.height)) && routes.every(r => !/NaN|undefined/.test(r.path))
		})`, vertices, edges) != "true" {
			p.t.Errorf("boxes overlap or stray in the graph %v %v", vertices, edges)
		}
	}
}

func tables(p page) {
	s := openShop(p.t, false)
	for i := range 60 {
		s.append("orders", order{Customer: fmt.Sprintf("c%02d", i), SKU: "oats", Amount: float64(1000 + i)}, order{Customer: "..", SKU: fmt.Sprintf("s%02d", i)})
	}
	s.settle()
	secondPage := func(first, second string) {
		p.t.Helper()
		p.see("td", first)
		if p.eval("!!"+find, "td", second) == "true" {
			p.t.Errorf("%s is on the first page", second)
		}
		p.click("button.next", "")
		p.see("td", second)
	}
	p.open(s.url + "#app=shop&tab=tables")
	secondPage("c00", "c59")
	p.shoot("grains")
	p.fill("input[type=search]", ".")
	p.click("td a", "..")
	p.see("pre", "s59")
	p.see("td", "pay at 2")
	p.shoot("grain")
	p.click("td a", "bought")
	secondPage("s00", "s59")
	p.click("h2 a", "..")
	p.click("td a", "history")
	secondPage("s00", "s59")

	p.click(".choices a", "revenue")
	p.click("td a", "oats")
	p.await(`document.querySelectorAll("td time").length == 50`)
	p.shoot("window")
	p.click("button.next", "")
	p.await(`document.querySelectorAll("td time").length == 10`)
	p.fill("input[type=search]", "amount > 1056")
	p.await(`document.querySelectorAll("td time").length == 3`)

	const long = "9007199254740993" // which no double holds
	p.click(".choices a", "ledger")
	p.see("h2", "Grains of ledger")
	p.fill("[name=key]", long)
	p.fill("[name=payload]", long)
	p.click("button", "Call")
	p.see("output pre", long)
	p.click("td a", long)
	p.see(".column .column pre", long)

	p.open(s.url + "#app=shop&tab=topics&topic=orders&from=oldest")
	p.await(`document.querySelectorAll("td time").length == 50`)
	p.await(`(document.querySelectorAll("td time").length == 20) || (document.querySelector("button.next").click(), false)`)
}

// hostileText follows one text through the tail, the failures and the grains.
func hostileText(p page) {
	const text = `<img src=x onerror=alert(1)><b id=planted>/?#&%2F`
	s := openShop(p.t, false)
	plain := func() {
		p.t.Helper()
		p.see("code.key", text)
		if p.eval(`document.querySelectorAll("main img, #planted").length`) != "0" {
			p.t.Fatal("text became markup")
		}
	}
	p.open(s.url + "#app=shop&tab=topics&topic=payments")
	p.see(".empty", "Waiting")
	testbed.Eventually(p.t, "the tail", func() bool {
		s.append("payments", order{Customer: "early"})
		return p.eval("!!"+find, "td", "early") == "true"
	})
	p.fill("[name=payload]", "{")
	p.click("button", "Append")
	p.see("output .problem", "JSON")
	p.fill("[name=payload]", fmt.Sprintf(`{"customer":%q,"reject":%[1]q}`, text))
	p.click("button", "Append")
	plain()
	p.shoot("tail")

	s.append("payments", order{Customer: text, Fail: text}, order{Customer: ".", Fail: "the bank does not answer"})
	s.append("orders", order{Customer: text + "2", SKU: text})
	p.click("a", "failures")
	p.await(`document.querySelectorAll(".cause").length == 3`)
	p.see(".pill", "Blocked grains")
	plain()
	p.shoot("failures")
	p.click("button", "Set aside")
	p.see("button", "Retry all (2)")
	check(p.t, s.Table("shop", "stock").Write(testbed.Context(p.t), client.Put("mended", handler.Int(1))))
	p.click("button", "Retry all (2)")
	p.see(".empty", "No dead letters")
	p.eval(find+"?.click()", "button", "Retry now")
	p.see(".empty", "No grain is blocked")
	if settled := s.settle(); settled.DeadCount+settled.BlockedCount > 0 {
		p.t.Errorf("%+v remain", settled)
	}

	p.click("a", "tables")
	p.click("td a", text)
	p.click("td a", "bought")
	p.see("td", text)
	plain()
	if got := p.eval(`(() => { try { document.body.innerHTML = "<b>" } catch (e) { return e.name } })()`); got != "TypeError" {
		p.t.Errorf("the page may parse text as markup: %s", got)
	}
}

func signIn(p page) {
	s := openShop(p.t, true)
	p.open(s.url)
	p.see("dialog[open]", "needs a client certificate or a token")
	p.shoot("sign-in")
	p.fill("#token", "wrong")
	p.click("button", "Sign in")
	p.see("dialog[open]", "unknown")
	reader, err := s.CreateToken(testbed.Context(p.t), client.Token{Name: "reader", Apps: []string{"shop"}, Rights: []client.Right{client.RightRead}})
	check(p.t, err)
	p.fill("#token", reader.Secret)
	p.click("button", "Sign in")
	p.click(".vertex", "orders")
	p.click("button", "Append")
	p.see("output .problem", `needs the right "append"`)
}

func foreignPages(p page) {
	s := openShop(p.t, false)
	other := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "<!doctype html><body>") }))
	defer other.Close()
	const events = "/v1/apps/shop/topics/orders/events?key=k"
	write := func(url, mode string) string {
		return p.eval(`fetch(%s, {method: "POST", mode: %s, body: "{}"}).then(r => r.status, e => "refused")`, url, mode)
	}
	read := func(url string) string { return p.eval(`fetch(%s).then(r => r.status, e => "refused")`, url) }

	p.open(other.URL) // another port is another origin
	write(s.url+events, "no-cors")
	write(s.checkout, "no-cors")
	got := []string{write(s.url+events, "cors"), read(s.url + "/v1/apps"), read(s.url + "/metrics")}
	p.eval(`new Promise(done => {
		const make = (tag, fields) => document.body.appendChild(Object.assign(document.createElement(tag), fields));
		const frame = make("iframe", {name: "frame"}), form = make("form", {method: "POST", action: %s, target: "frame", enctype: "text/plain"});
		form.append(make("input", {name: '{"a":"', value: '"}'}));
		frame.onload = done;
		form.submit();
	})`, s.url+events)

	p.open(strings.Replace(s.url, "127.0.0.1", reboundHost, 1) + "/healthz")
	p.see("body", "is not loopback")
	got = append(got, write(events, "cors"), read("/v1/apps"), read("/metrics"), read("/"))

	p.open(s.url) // which shows that such a request could have been stored
	got = append(got, write(events, "cors"))
	if want := "refused refused refused 403 403 403 403 200"; strings.Join(got, " ") != want {
		p.t.Errorf("the requests gave %s, want %s", got, want)
	}
	stored := 0
	for _, err := range s.Topic("shop", "orders").Read(testbed.Context(p.t), client.Oldest()) {
		check(p.t, err)
		stored++
	}
	if stored != 1 {
		p.t.Errorf("%d events were stored, want only the console's own", stored)
	}
}
