// Package console_test drives the web console in headless Chromium.
package console_test

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/grainmill/grainmill/internal/testbed"
)

var screenshots = flag.String("screenshots", "", "save a picture of each view in this directory")

// reboundHost resolves to loopback in the test's browser, where no other name resolves at all.
const reboundHost = "rebound.test"

var check = testbed.Check

func startBrowser(t *testing.T) context.Context {
	path, err := exec.LookPath("chromium")
	if err != nil {
		t.Skip("chromium is not on PATH")
	}
	ctx, stop := chromedp.NewExecAllocator(context.Background(), append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(path), chromedp.StartTimeout(testbed.Patience), chromedp.DisableGPU, chromedp.Flag("no-sandbox", os.Geteuid() == 0),
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true), chromedp.Flag("no-proxy-server", true),
		chromedp.Flag("hide-scrollbars", true),
		chromedp.Flag("host-resolver-rules", "MAP "+reboundHost+" 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"),
	)...)
	t.Cleanup(stop)
	ctx, stop = chromedp.NewContext(ctx)
	t.Cleanup(stop)
	check(t, chromedp.Do(ctx, chromedp.EmulateViewport(1440, 900)))
	return ctx
}

type page struct {
	t   *testing.T
	ctx context.Context
}

func (p page) do(steps ...chromedp.Action[chromedp.Void]) {
	p.t.Helper()
	ctx, cancel := context.WithTimeout(p.ctx, testbed.Patience)
	defer cancel()
	check(p.t, chromedp.Do(ctx, steps...))
}

func (p page) open(url string) {
	p.t.Helper()
	p.do(chromedp.Navigate("about:blank"), chromedp.Navigate(url))
}

// eval formats its arguments as JSON, and returns the result as text.
func (p page) eval(script string, args ...any) string {
	p.t.Helper()
	encoded := make([]any, len(args))
	for i, arg := range args {
		encoded[i], _ = json.Marshal(arg)
	}
	result, err := chromedp.Run(p.ctx, chromedp.Evaluate[string]("(async () => String(await ("+fmt.Sprintf(script, encoded...)+")))()", chromedp.EvalAwaitPromise))
	check(p.t, err)
	return result
}

func (p page) await(script string, args ...any) {
	p.t.Helper()
	for deadline := time.Now().Add(testbed.Patience / 4); p.eval(script, args...) != "true"; time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			p.t.Fatalf("gave up waiting for %s with %q; the page says:\n%s", script, args, p.eval("document.body.innerText"))
		}
	}
}

const find = `[...document.querySelectorAll(%s)].find(e => e.textContent.includes(%s))`

// see waits for an element that holds some text.
func (p page) see(selector, text string) {
	p.t.Helper()
	p.await("!!"+find, selector, text)
}

func (p page) click(selector, text string) {
	p.t.Helper()
	p.await(find+`?.dispatchEvent(new MouseEvent("click", {bubbles: true, cancelable: true})) !== undefined`, selector, text)
}

func (p page) fill(selector, text string) {
	p.t.Helper()
	p.await(`(e => !!e && (e.value = %s, e.dispatchEvent(new Event("input")), e.dispatchEvent(new Event("change"))))(document.querySelector(%s))`, text, selector)
}

func (p page) shoot(name string) {
	if *screenshots != "" {
		picture, err := chromedp.Run(p.ctx, chromedp.CaptureScreenshot())
		check(p.t, err)
		check(p.t, os.WriteFile(filepath.Join(*screenshots, name+".png"), picture, 0o600))
	}
}
