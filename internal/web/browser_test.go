package web_test

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"
	"time"

	tab "github.com/chromedp/cdproto/page"
	"github.com/chromedp/chromedp"
)

// patience is generous because the machine may be loaded. Every wait ends as soon as its condition holds.
const patience = 90 * time.Second

// hostile is a name that would show if it were ever taken for markup.
const hostile = `</script><img src=x id=injected>训练`

var stopBrowser = func() {}

// browser is one Chromium for all tests. It can resolve no name, so it reaches only loopback.
var browser = sync.OnceValues(func() (context.Context, error) {
	path, err := exec.LookPath("chromium")
	for _, other := range []string{"chromium-browser", "google-chrome"} {
		if err != nil {
			path, err = exec.LookPath(other)
		}
	}
	if err != nil {
		return nil, exec.ErrNotFound
	}
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(path), chromedp.DisableGPU,
		chromedp.WindowSize(1360, 900), chromedp.WSURLReadTimeout(patience),
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true), chromedp.Flag("no-sandbox", os.Geteuid() == 0),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"))
	allocator, release := chromedp.NewExecAllocator(context.Background(), options...)
	ctx, cancel := chromedp.NewContext(allocator)
	stopBrowser = func() { cancel(); release() }
	return ctx, chromedp.Do(ctx)
})

func TestMain(m *testing.M) {
	m.Run()
	stopBrowser()
}

// page is one tab. A script that throws, or that the page's policy refuses, fails the test.
type page struct {
	t   testing.TB
	ctx context.Context
}

// helpers are what the tests' conditions are written in.
const helpers = `
const all = (selector) => [...document.querySelectorAll(selector)];
const text = (selector) => all(selector).map((e) => e.innerText.replace(/\s+/g, " ").trim()).join("|");
const labelled = (label) => all("button, a").find((e) => e.checkVisibility() && !e.closest("body:has(dialog[open]) :not(dialog *):is(a, button)") && e.innerText.startsWith(label));
`

func newPage(t testing.TB) *page {
	t.Helper()
	root, err := browser()
	if err == exec.ErrNotFound && os.Getenv("CI") != "true" { //nolint:errorlint // It is not wrapped.
		t.Skip("chromium is not installed")
	}
	must(t, err)
	ctx, cancel := chromedp.NewContext(root)
	p := &page{t, ctx}
	t.Cleanup(func() {
		defer cancel()
		if faults := p.eval(`(globalThis.faults ?? []).join("\n")`); faults != "" {
			t.Errorf("the page had faults:\n%s", faults)
		}
	})
	_, err = chromedp.Call(ctx, tab.AddScriptToEvaluateOnNewDocument, tab.AddScriptToEvaluateOnNewDocumentParams{Source: `globalThis.faults = [];
		addEventListener("error", (e) => faults.push(e.error?.stack ?? e.message));
		addEventListener("unhandledrejection", (e) => faults.push(e.reason?.stack ?? e.reason));
		addEventListener("securitypolicyviolation", (e) => faults.push(e.violatedDirective + " refused " + e.blockedURI));`})
	must(t, err)
	return p
}

func (p *page) do(steps ...chromedp.Action[chromedp.Void]) {
	p.t.Helper()
	must(p.t, chromedp.Do(p.ctx, steps...))
}

func (p *page) open(url string) {
	p.t.Helper()
	p.do(chromedp.Navigate("about:blank"), chromedp.Navigate(url))
}

// eval returns the value of an expression as text, or what it threw.
func (p *page) eval(expression string) string {
	value, err := chromedp.Run(p.ctx, chromedp.Evaluate[string]("{"+helpers+"String("+expression+")}"))
	if err != nil {
		return err.Error()
	}
	return value
}

func (p *page) await(expression string, holds func(string) bool, wanted string) {
	p.t.Helper()
	for deadline := time.Now().Add(patience); !holds(p.eval(expression)); time.Sleep(30 * time.Millisecond) {
		if time.Now().After(deadline) {
			p.t.Fatalf("%s is %q, want %s; the page says:\n%.3000s", expression, p.eval(expression), wanted, p.eval("document.body.innerText"))
		}
	}
}

// is waits until an expression has a value.
func (p *page) is(expression, want string) {
	p.t.Helper()
	p.await(expression, func(got string) bool { return got == want }, fmt.Sprintf("%q", want))
}

// shows waits until the elements of a selector, their texts joined by "|", contain some text.
func (p *page) shows(selector, want string) {
	p.t.Helper()
	p.await(fmt.Sprintf("text(%q)", selector), func(got string) bool { return strings.Contains(got, want) }, fmt.Sprintf("%q in it", want))
}

func (p *page) counts(selector string, want int) {
	p.t.Helper()
	p.is(fmt.Sprintf("all(%q).length", selector), fmt.Sprint(want))
}

func (p *page) keys(keys string) {
	p.t.Helper()
	p.do(chromedp.KeyEvent(keys))
}

// search types in the view's field. The shortcut is deleted again, since chromedp types it even if the page says not to.
func (p *page) search(text string) {
	p.t.Helper()
	p.keys("/\b" + text)
}

// focus moves the keyboard's focus to the first element of a selector.
func (p *page) focus(selector string) {
	p.t.Helper()
	p.is(fmt.Sprintf("(all(%q)[0].focus(), document.activeElement.matches(%[1]q))", selector), "true")
}

// press works a button or a link as a keyboard does.
func (p *page) press(label string) {
	p.t.Helper()
	p.is(fmt.Sprintf("(labelled(%q).focus(), document.activeElement === labelled(%[1]q))", label), "true")
	p.keys("\r")
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
