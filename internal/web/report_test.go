package web_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/chromedp/chromedp/kb"

	"allot.dev/allot/internal/cli"
)

// openReport runs `allot sim --html`, and opens the page from a folder that holds nothing else.
func openReport(t *testing.T, exit int, args ...string) *page {
	t.Helper()
	p, path := newPage(t), filepath.Join(t.TempDir(), "report.html")
	var out strings.Builder
	if got := cli.Main(append([]string{"sim", "--html", path}, args...), nil, &out, &out); got != exit {
		t.Fatalf("exit code %d, want %d:\n%s", got, exit, &out)
	}
	p.open("file://" + path)
	p.counts("#replay", 1)
	return p
}

func TestReplayShowsBorrowingAndReclaim(t *testing.T) {
	p := openReport(t, 0, "../../examples/borrow-and-reclaim.yaml")
	p.shows("main", "Vision borrows the GPUs that speech leaves idle.")
	p.shows(".tile", "Allocation 92% 22.1 GPU-hours, 8.07 borrowed|Mean wait 10m 40s p95 31m 30s")
	p.counts(".gpu .solid", 4)

	p.press("Step")
	p.is(`text("output")`, "1m")
	p.counts(".gpu .striped", 4)

	p.focus("input[type=range]")
	p.keys(kb.ArrowRight)
	p.is(`text("output")`, "1h")
	p.counts(".gpu.held .leaving", 4)
	p.shows(".feed", "segment gets notice: a guarantee is taken back for transcribe")
	p.shows(".feed", "transcribe: room is held for its 4 GPUs")
	p.shows("#replay tr", "speech below guarantee")

	p.keys(kb.Home)
	p.is(`text("output")`, "0s")
	p.press("16×")
	p.press("Play")
	p.is(`text("output") + " " + text("button.primary")`, "3h Play")
	p.counts(".gpu i", 0)

	// The job that was evicted borrowed, stopped, waited and borrowed again.
	p.is(`[...all(".timeline")[1].children].map((e) => e.className)`, "striped,leaving,waits,striped")
	p.is(`performance.getEntriesByType("resource").filter((e) => !e.name.startsWith("data:")).length`, "0")
}

func TestReplayShowsDominantShares(t *testing.T) {
	p := openReport(t, 0, "../../examples/drf.yaml")
	p.focus("input[type=range]")
	p.keys(strings.Repeat(kb.ArrowRight, 40))
	p.is(`text("output") + " " + text(".share.dominant")`, "40m 67%|67%")
	p.is(`text(".share:not(.dominant)")`, "33%|33%")
}

func TestReportComparesConfigurations(t *testing.T) {
	p := openReport(t, 0, "../../examples/rebalance.yaml", "--compare", "../../examples/alternatives/no-rebalance.yaml", "--baseline", "static")
	p.shows("#comparison tr", "Figure rebalance.yaml no-rebalance.yaml static baseline")
	p.shows("#comparison tr", "Evictions 4 2 0")
	p.counts("#comparison canvas", 2)
	p.press("no-rebalance.yaml")
	p.shows(".tile", "Evictions 2")
	p.press("static baseline")
	p.shows(".tile", "Evictions 0")
}

func TestReportKeepsNamesAsText(t *testing.T) {
	path := filepath.Join(t.TempDir(), "<b id=injected>.yaml")
	must(t, os.WriteFile(path, fmt.Appendf(nil, `# %s
nodes: [{name: n, gpu: 1}]
jobs: [{name: %[1]q, gpu: 1}, {name: huge, gpu: 2}]
expect: [{job: %[1]q, ends: Succeeded}]`, hostile), 0o600))
	p := openReport(t, 1, path)
	for _, place := range []string{".prose", ".feed", ".node", "td", ".notice.bad"} {
		p.shows(place, hostile)
	}
	p.shows(".notice.warn", `job "huge" was rejected`)
	p.is("document.title", "<b id=injected>.yaml · Allot")
	p.counts("#injected", 0)
}

func TestReportOfNoJobs(t *testing.T) {
	p := openReport(t, 0, "../../examples/cluster.yaml")
	p.counts(".gpu.free", 32)
	p.shows("main", "Nobody waits.")
}
